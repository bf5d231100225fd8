"""Installs the real coding agents, and points them at a model server on loopback."""

import json
import os
import subprocess

PACKAGES = {
    "@agentclientprotocol/claude-agent-acp": "0.101.0",
    "@agentclientprotocol/codex-acp": "2.13.0",
    "@google/gemini-cli": "0.72.0",
    "opencode-ai": "1.19.5",
    "@augmentcode/auggie": "0.36.0",
}
NAMES = ["claude", "codex", "gemini", "opencode"]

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
GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
}


def install(folder, env):
    """Return the folder of their programs."""
    wanted, stamp = json.dumps(PACKAGES), folder / "installed.json"
    if not stamp.exists() or stamp.read_text() != wanted:
        folder.mkdir(parents=True, exist_ok=True)
        pinned = [f"{package}@{version}" for package, version in PACKAGES.items()]
        subprocess.run(["npm", "install", "--prefix", folder, *pinned], env=env, check=True)
        stamp.write_text(wanted)
    return folder / "node_modules" / ".bin"


def offline_environment(programs, home, url):
    """Write each agent's settings into `home`, and return the variables that go with them."""
    for name, text in {
        ".codex/config.toml": CODEX_CONFIG.format(url=url),
        ".gemini/settings.json": json.dumps(GEMINI_SETTINGS),
    }.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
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
    opencode = {
        "autoupdate": False,
        "share": "disabled",
        "enabled_providers": ["mock"],
        "model": "mock/m",
        "provider": {"mock": provider},
    }
    switches = [
        "NO_BROWSER",
        "AUGMENT_DISABLE_AUTO_UPDATE",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
        *(f"DISABLE_{each}" for each in ("TELEMETRY", "AUTOUPDATER", "ERROR_REPORTING")),
        *(f"OPENCODE_DISABLE_{each}" for each in ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS")),
        *(
            f"OPENCODE_DISABLE_{each}"
            for each in ("LSP_DOWNLOAD", "CLAUDE_CODE", "EXTERNAL_SKILLS")
        ),
    ]
    return {
        **dict.fromkeys(switches, "1"),
        **dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"), "dummy-key"),
        **dict.fromkeys(("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "AUGMENT_API_URL"), url),
        "HOME": str(home),
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "METADATA_SERVER_DETECTION": "none",
        "AWS_EC2_METADATA_DISABLED": "true",
        "GEMINI_MODEL": "gemini-2.5-flash",
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
        "OPENCODE_CONFIG_CONTENT": json.dumps(opencode),
        "npm_config_offline": "true",
    }
