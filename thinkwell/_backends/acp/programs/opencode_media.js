// A plugin for opencode and kilo. If the model takes no PDF or no image, they would put a note in its
// place, and the model would answer without it. So this stops the request.
export default async () => {
  const unsent = new Map() // For each session, the kinds that its next request brings.
  const note = (session, kind) => unsent.set(session, [...(unsent.get(session) ?? []), kind])
  return {
    async "chat.message"({ sessionID }, { parts }) {
      for (const { mime } of parts) {
        if (mime == "application/pdf") note(sessionID, "PDF")
        else if (mime?.startsWith("image/")) note(sessionID, "image")
      }
    },
    async "tool.execute.after"({ tool, sessionID }, result) {
      const hasImage = result?.content?.some((part) => part.type == "image")
      if (hasImage && tool.startsWith("thinkwell_")) note(sessionID, "image")
    },
    async "chat.params"({ sessionID, agent, model }) {
      if (agent == "title") return // That request has a model of its own.
      const kinds = unsent.get(sessionID) ?? []
      unsent.delete(sessionID)
      const lost = kinds.find((kind) => !model.capabilities.input[kind.toLowerCase()])
      if (lost) throw Error(`The model takes no ${lost}.`)
    },
  }
}
