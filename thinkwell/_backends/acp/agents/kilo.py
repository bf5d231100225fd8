"""Kilo, a fork of opencode."""

from .opencode import XDG_FOLDERS, OpenCode


class Kilo(OpenCode):
    name = "kilo"
    command = ("kilo", "acp")
    package = "@kilocode/cli"
    reported_names = ("Kilo",)
    floor = "7.7.9"
    sign_in = "Run `kilo auth login`."
    state = (*(f"{each}/kilo" for each in XDG_FOLDERS), f"{XDG_FOLDERS[-1]}/kilo-sandbox-policy")
    main_agents = ("build", "code")
    settings_names = (*OpenCode.settings_names, "kilo.json", "kilo.jsonc")
    settings_folders = (".", ".kilocode", ".kilo")
    server_files = (".kilo/mcp.json", ".kilocode/mcp.json")
