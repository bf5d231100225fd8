// Loaded into an agent that searches with a program which reads no settings of ours. It adds the
// arguments with which that program passes over closed .env files.
const childProcess = require("node:child_process")
const path = require("node:path")

const { ripgrep, names } = JSON.parse(process.env.THINKWELL_SEARCH_GUARD || "{}")
const { spawn } = childProcess

function guarded(program, words) {
  const name = path.basename(program, ".exe")
  if (name == "rg") return [...ripgrep, ...words]
  if (name == "grep") return [...words, ...names.map((each) => `--exclude=${each}`)]
  if (name != "git" || !words.includes("grep")) return words
  return [...words, ...(words.includes("--") ? [] : ["--"]), ...names.map((each) => `:(exclude,glob)**/${each}`)]
}

if (ripgrep) {
  childProcess.spawn = (program, words, ...rest) => spawn(program, Array.isArray(words) ? guarded(program, words) : words, ...rest)
  require("node:module").syncBuiltinESMExports()
}
