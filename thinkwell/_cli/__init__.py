"""The `thinkwell` command."""

import argparse
import io
import os
import sys

from thinkwell._agent import Agent
from thinkwell._version import __version__

from .ask import ask
from .check import check
from .doctor import doctor
from .log import show_log
from .run import run
from .types import print_types

_COMMANDS = ("run", "ask", "log", "check", "types", "doctor")


def main() -> int:
    parser = _parser()
    options = parser.parse_args(_with_command(sys.argv[1:]))
    if options.agent:
        os.environ["THINKWELL_AGENT"] = Agent._asked_for_by_flag = options.agent
        os.environ.pop("THINKWELL_AGENT_CMD", None)
    if options.command in ("ask", "log"):
        return _with_plain_output(parser, options)
    if options.command == "check":
        return check(options.paths)
    if options.command == "doctor":
        words = options.words[1:] if options.words[:1] == ["--"] else options.words
        return doctor(words or ([options.agent] if options.agent else []))
    if options.command == "types":
        return print_types(_existing(parser, options.file))
    if not options.script:
        parser.error("give a script to run")
    return run(_existing(parser, options.script[0]), options.script[1:])


def _with_plain_output(parser: argparse.ArgumentParser, options: argparse.Namespace) -> int:
    """Run a command whose output has a model's text in it, and may be cut short by a pipe."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if options.command == "ask":
            status = ask(options)
        else:
            status = show_log(options.file, options.number, options.html)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        parser.error(str(error))
    except KeyboardInterrupt:
        return 130
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="thinkwell",
        description="Run and check Python scripts that use Thinkwell.",
        epilog="`thinkwell SCRIPT [ARGS]` is short for `thinkwell run SCRIPT [ARGS]`.",
        allow_abbrev=False,
    )
    agent_help = "use this agent, whichever the script opens"
    parser.add_argument("--agent", metavar="NAME", help=agent_help)
    parser.add_argument("--version", action="version", version=f"thinkwell {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary.capitalize() + ".")

    running = command("run", "run a script, as python would")
    running.add_argument("--agent", metavar="NAME", default=argparse.SUPPRESS, help=agent_help)
    running.add_argument("script", nargs=argparse.REMAINDER, help="the script and its arguments")
    asking = command("ask", "ask one question, about what is piped in if anything is")
    asking.add_argument("prompt", nargs="*")
    asking.add_argument("--type", help="FILE.py:NAME or a JSON Schema file; prints JSON")
    asking.add_argument(
        "--agent", metavar="NAME", default=argparse.SUPPRESS, help="claude by default"
    )
    asking.add_argument(
        "--permissions", default="read", help="none, read, all, or kinds: read,edit"
    )
    asking.add_argument("--readable", action="append", metavar="PATH", help="let it read this too")
    asking.add_argument(
        "--no-sandbox", dest="sandbox", action="store_false", help="go on unconfined"
    )
    asking.add_argument("--timeout", type=float, metavar="SECONDS")
    asking.add_argument("--log", metavar="FILE", help="add the run to this log")
    reading = command("log", "list the runs in a log, or show one")
    reading.add_argument("file")
    reading.add_argument("number", nargs="?", type=int, help="the run to show in full")
    reading.add_argument("--html", nargs="?", const="", metavar="PAGE", help="write a web page")
    command("check", "type-check with mypy or pyright").add_argument("paths", nargs="*")
    command("types", "print the schema of each type that a file defines").add_argument("file")
    command("doctor", "list the installed agents, or try one").add_argument(
        "words", nargs=argparse.REMAINDER, help="an agent's name, or an ACP program's command"
    )
    return parser


def _with_command(arguments: list[str]) -> list[str]:
    """Put `run` before a bare script."""
    for index, argument in enumerate(arguments):
        if not argument.startswith("-") and arguments[index - 1 : index] != ["--agent"]:
            implied = [] if argument in _COMMANDS else ["run"]
            return [*arguments[:index], *implied, *arguments[index:]]
    return arguments


def _existing(parser: argparse.ArgumentParser, path: str) -> str:
    if os.path.isdir(path) or not os.access(path, os.R_OK):
        parser.error(f"{path!r} is not a readable file, nor one of: {', '.join(_COMMANDS)}")
    return path
