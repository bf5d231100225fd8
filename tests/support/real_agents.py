"""Installs the real coding agents, and points them at a model server on loopback."""

import json
import os
import subprocess

from .installing import install_once

PACKAGES = {
    "@agentclientprotocol/claude-agent-acp": "0.117.1",
    "@agentclientprotocol/codex-acp": "2.13.0",
    "@google/gemini-cli": "0.72.0",
    "opencode-ai": "1.19.5",
    "@augmentcode/auggie": "0.36.0",
    "@github/copilot": "1.0.102",
    "@moonshot-ai/kimi-code": "2.1.0",
    "@aaif/goose-binary-linux-x64": "1.52.0",
    "@qwen-code/qwen-code": "0.24.4",
    "@kilocode/cli-linux-x64": "7.7.9",
}
#: The oldest releases that Thinkwell accepts. Gemini 0.61.0 let files outside be found.
FLOORS = PACKAGES | {
    "@agentclientprotocol/claude-agent-acp": "0.99.0",
    "@agentclientprotocol/codex-acp": "2.6.0",
}
#: Programs that their packages do not link under the usual name.
UNLINKED = ["@aaif/goose-binary-linux-x64/bin/goose", "@kilocode/cli-linux-x64/bin/kilo"]
FIRST_FOUR = ["claude", "codex", "gemini", "opencode"]
NAMES = [*FIRST_FOUR, "copilot", "kimi", "goose", "qwen", "kilo"]

CODEX_CONFIG = """
model_provider = "mock"
check_for_update_on_startup = false
cli_auth_credentials_store = "file"
mcp_oauth_credentials_store = "file"
analytics.enabled = false
feedback.enabled = false
features.plugins = false
features.apps = false

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "OPENAI_API_KEY"
request_max_retries = 0
stream_max_retries = 0
"""
SWITCHED_ON = """
    NO_BROWSER DISABLE_TELEMETRY DISABLE_AUTOUPDATER DISABLE_ERROR_REPORTING
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC AUGMENT_DISABLE_AUTO_UPDATE
    KIMI_DISABLE_TELEMETRY KIMI_CODE_NO_AUTO_UPDATE GOOSE_DISABLE_KEYRING GOOSE_TELEMETRY_OFF
    KILO_DISABLE_SESSION_INGEST KILO_DISABLE_PRESENCE KILO_DISABLE_CODEBASE_INDEXING
"""
OFF_IN_OPENCODE = "AUTOUPDATE MODELS_FETCH DEFAULT_PLUGINS LSP_DOWNLOAD CLAUDE_CODE EXTERNAL_SKILLS"
KEYS = """
    ANTHROPIC_API_KEY OPENAI_API_KEY GEMINI_API_KEY COPILOT_PROVIDER_API_KEY KIMI_MODEL_API_KEY
"""


def install(folder, env, packages=PACKAGES):
    """Return the folder of their programs."""
    programs = folder / "node_modules" / ".bin"

    def from_npm():
        pinned = [f"{package}@{version}" for package, version in packages.items()]
        subprocess.run(["npm", "install", "--prefix", folder, *pinned], env=env, check=True)
        for program in UNLINKED:
            link = programs / os.path.basename(program)
            link.unlink(missing_ok=True)
            link.symlink_to(f"../{program}")

    install_once(folder / "installed.json", json.dumps(packages), from_npm)
    return programs


def offline_environment(programs, home, url):
    """Write each agent's settings into `home`, and return the variables that go with them."""
    for name, text in {
        ".codex/config.toml": CODEX_CONFIG.format(url=url),
        ".gemini/settings.json": gemini_settings("gemini-api-key"),
        ".qwen/settings.json": gemini_settings("openai"),
    }.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    at_root = ("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "AUGMENT_API_URL", "OPENAI_HOST")
    at_v1 = ("OPENAI_BASE_URL", "COPILOT_PROVIDER_BASE_URL", "KIMI_MODEL_BASE_URL")
    return {
        **dict.fromkeys(SWITCHED_ON.split(), "1"),
        **dict.fromkeys(KEYS.split(), "dummy-key"),
        **dict.fromkeys(at_root, url),
        **dict.fromkeys(at_v1, f"{url}/v1"),
        **dict.fromkeys(("COPILOT_MODEL", "KIMI_MODEL_NAME", "GOOSE_MODEL", "OPENAI_MODEL"), "m"),
        **opencode_environment("OPENCODE", url),
        **opencode_environment("KILO", url),
        "HOME": str(home),
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "METADATA_SERVER_DETECTION": "none",
        "AWS_EC2_METADATA_DISABLED": "true",
        "GEMINI_MODEL": "gemini-2.5-flash",
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
        "COPILOT_OFFLINE": "true",
        "COPILOT_AUTO_UPDATE": "false",
        "COPILOT_PKG_CACHE_HOME": str(programs.parents[1] / "copilot"),  # It unpacks 180 MB there.
        "GOOSE_PROVIDER_SKIP_BACKOFF": "true",
        "KIMI_MODEL_PROVIDER_TYPE": "openai",
        "KIMI_CODE_MODEL_CATALOG_REFRESH_ON_START": "0",
        "GOOSE_PROVIDER": "openai",
        "KILO_TELEMETRY_LEVEL": "off",
        "npm_config_offline": "true",
    }


def gemini_settings(login):
    settings = {
        "security": {"auth": {"selectedType": login}},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
    }
    return json.dumps(settings)


def opencode_environment(prefix, url):
    model = {
        "tool_call": True,
        "modalities": {"input": ["text", "image"], "output": ["text"]},
        "limit": {"context": 200_000, "output": 8000},
    }
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": "dummy"},
        "models": {"m": model, "other": model},
    }
    config = {
        "autoupdate": False,
        "share": "disabled",
        "enabled_providers": ["mock"],
        "model": "mock/m",
        "provider": {"mock": provider},
    }
    switches = {f"{prefix}_DISABLE_{each}": "1" for each in OFF_IN_OPENCODE.split()}
    return {f"{prefix}_CONFIG_CONTENT": json.dumps(config), **switches}
