// A plugin for opencode and kilo. They report only a turn's last request to the model, and only if
// the turn ends by itself, so this tells the client of each request as it ends.
export default async () => {
  const parents = new Map()
  const topmost = (session) => (parents.has(session) ? topmost(parents.get(session)) : session)
  const answered = new Set()
  return {
    // Cancelling would lose the last request's figures, so the turn is stopped here instead.
    async "tool.execute.after"({ sessionID }, result) {
      if (result?._meta?.["thinkwell/endTurn"]) answered.add(topmost(sessionID))
    },
    async "chat.params"({ sessionID }) {
      if (answered.has(topmost(sessionID))) throw Error("The turn has its answer.")
    },
    async event({ event: { type, properties } }) {
      if (type == "session.created" && properties.info.parentID) parents.set(properties.info.id, properties.info.parentID)
      if (type != "message.part.updated" || properties.part.type != "step-finish") return
      const { sessionID, tokens, cost } = properties.part
      const usage = {
        inputTokens: tokens.input,
        cachedReadTokens: tokens.cache.read,
        cachedWriteTokens: tokens.cache.write,
        outputTokens: tokens.output + tokens.reasoning,
        cost: cost || undefined,
      }
      const params = { sessionId: topmost(sessionID), update: { sessionUpdate: "usage_update", _meta: { usage } } }
      process.stdout.write(JSON.stringify({ jsonrpc: "2.0", method: "session/update", params }) + "\n")
    },
  }
}
