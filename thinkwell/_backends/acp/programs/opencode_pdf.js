// A plugin for opencode and kilo. If the model reads no PDF, they would put a note in its place, and
// the model would answer without it. So this stops the request.
export default async () => {
  const withPdf = new Set()
  return {
    async "chat.message"(_, { message, parts }) {
      if (parts.some((part) => part.mime == "application/pdf")) withPdf.add(message.id)
    },
    async "chat.params"({ message, model }) {
      if (withPdf.has(message.id) && !model.capabilities.input.pdf) throw Error("The model takes no PDF.")
    },
  }
}
