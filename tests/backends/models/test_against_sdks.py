"""The vendors' SDKs as the oracle: our requests mean what theirs do, and our mocks parse.

Two of them take seconds to import, so only a worker that runs these tests does that.
"""

import base64
import importlib
import json
import pkgutil
import re
from types import UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

import pydantic
import pytest
from google import genai
from support.dialects import Call, Say, Stop, Think
from support.host import PDF, PNG
from support.model_server import APIS, KEY
from typing_extensions import get_type_hints, is_typeddict

import thinkwell

DATA = base64.b64encode(PNG).decode()
DATA_URL, WEB_URL = f"data:image/png;base64,{DATA}", "https://example.invalid/image.png"
SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}},
    "required": ["city"],
    "additionalProperties": False,
}
TOOL = {"name": "weather", "description": "Get it."}
FUNCTION = {**TOOL, "parameters": SCHEMA}
BY_NAME = {"type": "function", "function": {"name": "weather"}}
SERVER = {"name": "docs", "url": "https://mcp.invalid"}
ALLOW = {
    "allow_provider_caching": True,
    "allow_provider_tools": True,
    "allow_third_party_tools": True,
}


def native(*capabilities, **options):
    tools = [{"capability": each, "options": options} for each in capabilities]
    return {"native_tools": tools, "data_handling": ALLOW}


def message(*parts):
    return {
        "type": "message",
        "role": "user",
        "content": [{"type": "input_text", "text": "Hi"}, *parts],
    }


#: Our options, by the name of the case. Each vendor's table has its SDK's arguments for the case.
OURS = {
    "plain": {},
    "sampling": {"instructions": "Be brief.", "temperature": 0.5, "max_output_tokens": 200},
    "images": {
        "input": [
            message(*({"type": "input_image", "image_url": url} for url in (DATA_URL, WEB_URL)))
        ]
    },
    "tool results": {
        "input": [
            message(),
            {
                "type": "function_call",
                "call_id": "c",
                "name": "weather",
                "arguments": {"city": "x"},
            },
            {"type": "function_call_output", "call_id": "c", "output": "Mild"},
        ]
    },
    "required tool": {
        "tools": [{"type": "function", "function": FUNCTION}],
        "tool_choice": "required",
    },
    "named tool": {"tools": [FUNCTION], "tool_choice": BY_NAME},
    "previous": {"previous_response_id": "r"},
    "continuation": {"continuation_token": "dG9rZW4=", "vendor_options": {"store": False}},
    "json": {"input": "JSON", "response_format": {"type": "json_object"}},
    "schema": {"response_format": {"type": "json_schema", "schema": SCHEMA, "name": "place"}},
    "effort": {"thinking": "high"},
    "no thinking": {"thinking": "none"},
    "budget": {"thinking": {"enabled": True, "budget_tokens": 16_384}, "max_output_tokens": 20_000},
    "bare effort": {"vendor_options": {"effort": "low"}},
    "cache": {
        "prompt_cache": {"mode": "auto", "ttl": "extended", "key": "k"},
        "data_handling": ALLOW,
    },
    "no cache": {"prompt_cache": {"mode": "off"}},
    "search and code": native("web_search", "code_execution"),
    "fetch": native("web_fetch"),
    "files": native("file_search", vector_store_ids=["v"]),
    "mcp": native("remote_mcp", **SERVER, authorization="t", allowed_tools=["a"]),
}

IMAGES = [
    {"type": "input_image", "image_url": url, "detail": "auto"} for url in (DATA_URL, WEB_URL)
]
OPENAI_TOOLS = [{"type": "function", **FUNCTION, "strict": True}]
OPENAI = {
    "plain": {"input": [message()]},
    "sampling": OURS["sampling"],
    "images": {"input": [message(*IMAGES)]},
    "tool results": {
        "input": [
            message(),
            {
                "type": "function_call",
                "call_id": "c",
                "name": "weather",
                "arguments": '{"city": "x"}',
            },
            {"type": "function_call_output", "call_id": "c", "output": "Mild"},
        ]
    },
    "required tool": {"tools": OPENAI_TOOLS, "tool_choice": "required"},
    "named tool": {"tools": OPENAI_TOOLS, "tool_choice": {"type": "function", "name": "weather"}},
    "previous": {"previous_response_id": "r"},
    "json": {
        "input": [{**message(), "content": [{"type": "input_text", "text": "JSON"}]}],
        "text": {"format": {"type": "json_object"}},
    },
    "schema": {"text": {"format": {**OURS["schema"]["response_format"], "strict": True}}},
    "effort": {"reasoning": {"effort": "high", "summary": "auto"}},
    "no thinking": {"reasoning": {"effort": "none"}},
    "cache": {"prompt_cache_key": "k", "prompt_cache_retention": "24h"},
    "no cache": {},
    "search and code": {
        "tools": [
            {"type": "web_search"},
            {"type": "code_interpreter", "container": {"type": "auto"}},
        ]
    },
    "files": {"tools": [{"type": "file_search", "vector_store_ids": ["v"]}]},
    "mcp": {
        "tools": [
            {
                "type": "mcp",
                "server_label": "docs",
                "server_url": SERVER["url"],
                "authorization": "t",
                "allowed_tools": ["a"],
                "require_approval": "never",
            }
        ]
    },
}

HI = {"type": "text", "text": "Hi"}
CHAT_HI = {"role": "user", "content": "Hi"}
CHAT_TOOLS = [{"type": "function", "function": {**FUNCTION, "strict": True}}]
CHAT_CALL = {
    "id": "c",
    "type": "function",
    "function": {"name": "weather", "arguments": '{"city": "x"}'},
}
CHAT = {
    "plain": {"messages": [CHAT_HI]},
    "sampling": {
        "messages": [{"role": "system", "content": "Be brief."}, CHAT_HI],
        "temperature": 0.5,
        "max_tokens": 200,
    },
    "images": {
        "messages": [
            {
                "role": "user",
                "content": [
                    HI,
                    *(
                        {"type": "image_url", "image_url": {"url": url}}
                        for url in (DATA_URL, WEB_URL)
                    ),
                ],
            }
        ]
    },
    "tool results": {
        "messages": [
            CHAT_HI,
            {"role": "assistant", "content": "", "tool_calls": [CHAT_CALL]},
            {"role": "tool", "tool_call_id": "c", "content": "Mild"},
        ]
    },
    "required tool": {"tools": CHAT_TOOLS, "tool_choice": "required"},
    "named tool": {"tools": CHAT_TOOLS, "tool_choice": BY_NAME},
    "json": {
        "messages": [{"role": "user", "content": "JSON"}],
        "response_format": {"type": "json_object"},
    },
    "schema": {
        "messages": [
            {
                "role": "user",
                "content": "Hi\n\nAnswer as JSON that fits this JSON Schema:\n"
                + json.dumps(SCHEMA),
            }
        ],
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "place", "schema": SCHEMA, "strict": True},
        },
    },
    "effort": {"reasoning_effort": "high"},
    "cache": {},
}

CLAUDE_TOOLS = [{**TOOL, "input_schema": SCHEMA}]
SOURCES = [
    {"type": "base64", "media_type": "image/png", "data": DATA},
    {"type": "url", "url": WEB_URL},
]
ANTHROPIC = {
    "plain": {"messages": [{"role": "user", "content": [HI]}], "max_tokens": 20_000},
    "sampling": {
        "system": "Be brief.",
        "max_tokens": 200,
        "extra_body": {"temperature": 0.5},
        "extra_headers": {"anthropic-version": "2023-06-01"},
    },
    "images": {
        "messages": [
            {"role": "user", "content": [HI, *({"type": "image", "source": s} for s in SOURCES)]}
        ]
    },
    "tool results": {
        "messages": [
            {"role": "user", "content": [HI]},
            {
                "role": "assistant",
                "content": [
                    {"type": "tool_use", "id": "c", "name": "weather", "input": {"city": "x"}}
                ],
            },
            {
                "role": "user",
                "content": [
                    {
                        "type": "tool_result",
                        "tool_use_id": "c",
                        "content": "Mild",
                        "is_error": False,
                    }
                ],
            },
        ]
    },
    "required tool": {"tools": CLAUDE_TOOLS, "tool_choice": {"type": "any"}},
    "named tool": {"tools": CLAUDE_TOOLS, "tool_choice": {"type": "tool", "name": "weather"}},
    "json": {
        "messages": [
            {
                "role": "user",
                "content": [
                    {"type": "text", "text": text} for text in ("JSON", "\n\nAnswer as JSON.")
                ],
            }
        ]
    },
    "schema": {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}},
    "effort": {
        "thinking": {"type": "adaptive", "display": "summarized"},
        "output_config": {"effort": "high"},
    },
    "no thinking": {"thinking": {"type": "disabled"}},
    "budget": {"thinking": {"type": "enabled", "budget_tokens": 16_384, "display": "summarized"}},
    "bare effort": {"output_config": {"effort": "low"}},
    "cache": {"cache_control": {"type": "ephemeral", "ttl": "1h"}},
    "no cache": {},
    "search and code": {
        "tools": [
            {"type": "web_search_20260318", "name": "web_search"},
            {"type": "code_execution_20260521", "name": "code_execution"},
        ]
    },
    "fetch": {"tools": [{"type": "web_fetch_20260318", "name": "web_fetch"}]},
    "mcp": {
        "betas": ["mcp-client-2025-11-20"],
        "mcp_servers": [{"type": "url", **SERVER, "authorization_token": "t"}],
        "tools": [
            {
                "type": "mcp_toolset",
                "mcp_server_name": "docs",
                "default_config": {"enabled": False},
                "configs": {"a": {"enabled": True}},
            }
        ],
    },
}

GOOGLE_HI = {"type": "user_input", "content": [HI]}
GOOGLE_TOOLS = [{"type": "function", **FUNCTION}]
AS_JSON = {"type": "text", "mime_type": "application/json"}
PICTURE = {"type": "image", "mime_type": "image/png"}
GOOGLE = {
    "plain": {"input": [GOOGLE_HI]},
    "sampling": {
        "system_instruction": "Be brief.",
        "generation_config": {"temperature": 0.5, "max_output_tokens": 200},
    },
    "images": {
        "input": [
            {**GOOGLE_HI, "content": [HI, {**PICTURE, "data": DATA}, {**PICTURE, "uri": WEB_URL}]}
        ]
    },
    "tool results": {
        "input": [
            GOOGLE_HI,
            {
                "type": "function_call",
                "id": "c",
                "name": "weather",
                "arguments": {"city": "x"},
                "signature": base64.b64encode(b"skip_thought_signature_validator").decode(),
            },
            {
                "type": "function_result",
                "call_id": "c",
                "name": "weather",
                "result": "Mild",
                "is_error": False,
            },
        ]
    },
    "required tool": {"tools": GOOGLE_TOOLS, "generation_config": {"tool_choice": "any"}},
    "named tool": {
        "tools": GOOGLE_TOOLS,
        "generation_config": {
            "tool_choice": {"allowed_tools": {"mode": "any", "tools": ["weather"]}}
        },
    },
    "previous": {"previous_interaction_id": "r"},
    "continuation": {"continuation_token": "dG9rZW4=", "store": False},
    "json": {
        "input": [{**GOOGLE_HI, "content": [{"type": "text", "text": "JSON"}]}],
        "response_format": AS_JSON,
    },
    "schema": {"response_format": {**AS_JSON, "schema": SCHEMA}},
    "effort": {"generation_config": {"thinking_level": "high", "thinking_summaries": "auto"}},
    "cache": {},
    "search and code": {"tools": [{"type": "google_search"}, {"type": "code_execution"}]},
    "fetch": {"tools": [{"type": "url_context"}]},
    "files": {"tools": [{"type": "file_search", "file_search_store_names": ["v"]}]},
    "mcp": {
        "tools": [
            {
                "type": "mcp_server",
                **SERVER,
                "headers": {"Authorization": "Bearer t"},
                "allowed_tools": [{"tools": ["a"]}],
            }
        ]
    },
}

Part = genai.types.Part
DECLARED = [{"function_declarations": [{**TOOL, "parameters_json_schema": SCHEMA}]}]
GOOGLE_BUDGET = {
    "plain": {
        "contents": "Hi",
        "thinking_config": {"thinking_budget": 1024, "include_thoughts": True},
    },
    "sampling": {
        "system_instruction": genai.types.Content(parts=[Part(text="Be brief.")]),
        "temperature": 0.5,
        "max_output_tokens": 200,
    },
    "images": {
        "contents": [
            "Hi",
            Part.from_bytes(data=PNG, mime_type="image/png"),
            Part.from_uri(file_uri=WEB_URL),
        ]
    },
    "tool results": {
        "contents": [
            "Hi",
            Part(
                function_call={"id": "c", "name": "weather", "args": {"city": "x"}},
                thought_signature=b"skip_thought_signature_validator",
            ),
            Part(function_response={"id": "c", "name": "weather", "response": {"output": "Mild"}}),
        ]
    },
    "required tool": {
        "tools": DECLARED,
        "tool_config": {"function_calling_config": {"mode": "ANY"}},
    },
    "named tool": {
        "tools": DECLARED,
        "tool_config": {
            "function_calling_config": {"mode": "ANY", "allowed_function_names": ["weather"]}
        },
    },
    "json": {"contents": "JSON", "response_mime_type": "application/json"},
    "schema": {"response_mime_type": "application/json", "response_json_schema": SCHEMA},
    "no thinking": {"thinking_config": {"thinking_budget": 0}},
    "search and code": {"tools": [{"google_search": {}}, {"code_execution": {}}]},
    "fetch": {"tools": [{"url_context": {}}]},
}
THEIRS = {
    "openai": OPENAI,
    "chat": CHAT,
    "anthropic": ANTHROPIC,
    "google": GOOGLE,
    "google-budget": GOOGLE_BUDGET,
}


@pytest.fixture
def sdk(server):
    """Makes a request with a vendor's SDK, which checks the reply against its own types."""
    import anthropic
    import openai

    def request(api, case="plain", **more):
        arguments = {"model": APIS[api][1], **THEIRS[api]["plain"], **THEIRS[api][case], **more}
        url, strict = server.url + APIS[api][2], {"_strict_response_validation": True}
        if api.startswith("google"):
            if int(genai.__version__.split(".")[0]) < 3:
                pytest.skip("Google's current SDK needs Python 3.11.")
            client = genai.Client(api_key=KEY, http_options={"base_url": url})
        else:
            client = (anthropic.Anthropic if api == "anthropic" else openai.OpenAI)(
                api_key=KEY, base_url=url, **strict
            )
        with client:
            reply = send(client, api, arguments)
            return list(reply) if more.get("stream") else reply

    def send(client, api, arguments):
        if api == "google-budget":
            models, stream = client.models, arguments.pop("stream", False)
            method = models.generate_content_stream if stream else models.generate_content
            fixed = {name: arguments.pop(name) for name in ("model", "contents")}
            return method(**fixed, config=arguments)
        if api == "google":
            return client.interactions.create(**arguments, automatic_continuation=False)
        if api == "anthropic":
            return (client.beta if "betas" in arguments else client).messages.create(**arguments)
        return (client.chat.completions if api == "chat" else client.responses).create(**arguments)

    return request


def meaning(seen):
    """Google reads a key in either case, and base64 in either alphabet."""
    text = json.dumps(seen.body, sort_keys=True)
    if "enerateContent" in seen.path:
        text = re.sub(r'"\w+":', lambda key: re.sub("_(.)", lambda m: m[1].upper(), key[0]), text)
        text = text.replace(base64.urlsafe_b64encode(PNG).decode(), DATA)
    names = ("authorization", "x-goog-api-key", "x-api-key", "anthropic-version", "anthropic-beta")
    headers = {name: seen.headers[name] for name in names}
    return seen.path.removesuffix("?beta=true"), headers, json.loads(text)


@pytest.mark.parametrize(("api", "case"), [(api, case) for api in THEIRS for case in THEIRS[api]])
def test_our_request_means_the_same(create, server, sdk, api, case):
    server.otherwise = '{"city": "Oslo"}'
    older = {"openai": "gpt-4.1", "google": "gemini-3.5-flash-lite"}  # They take a temperature.
    model = {"model": older[api]} if case == "sampling" and api in older else {}
    create(api, **model).run_direct(**{"input": "Hi", **OURS[case]})
    sdk(api, case, **model)
    ours, theirs = server.requests
    assert meaning(ours) == meaning(theirs)
    if api in REQUEST_TYPES and "extra_body" not in THEIRS[api][case]:
        assert_fits(api, ours.body)


@pytest.mark.parametrize("api", THEIRS)
def test_a_pdf_fits_the_sdks_types(create, server, api):
    server.otherwise = "1"
    create(api).think(int).file(PDF).run()
    [seen] = server.requests
    if api in REQUEST_TYPES:
        assert_fits(api, seen.body)
    elif api == "google-budget":
        assert Part.model_validate(seen.body["contents"][0]["parts"][0]).inline_data.data == PDF
    elif int(genai.__version__.split(".")[0]) >= 3:
        sent = seen.body["input"][0]["content"][0]
        document = importlib.import_module("google.genai.interactions").DocumentContent(**sent)
        assert document.model_dump(exclude_none=True) == sent


# These SDKs send whatever they are given, so their declared types are checked as well.
REQUEST_TYPES = {
    "openai": "openai.types.responses.response_create_params:ResponseCreateParamsNonStreaming",
    "chat": "openai.types.chat.completion_create_params:CompletionCreateParamsNonStreaming",
    "anthropic": "anthropic.types.beta.message_create_params:MessageCreateParamsNonStreaming",
}


def assert_fits(api, body):
    assert fits(pkgutil.resolve_name(REQUEST_TYPES[api]), body), body


def fits(declared, value):
    origin, arguments = get_origin(declared), get_args(declared)
    if origin in (Union, UnionType):
        return any(fits(branch, value) for branch in arguments)
    if origin is Literal:
        return value in arguments
    if is_typeddict(declared):
        fields = get_type_hints(declared)
        return isinstance(value, dict) and all(
            key in fields and fits(fields[key], value[key]) for key in value
        )
    if origin is dict:
        return isinstance(value, dict) and all(fits(arguments[1], each) for each in value.values())
    if origin:
        return isinstance(value, list) and all(fits(arguments[0], each) for each in value)
    return isinstance(value, declared)


REPLIES = {
    "text": [Think("Hm."), Say("Hello.")],
    "call": [Say("Looking."), Call("weather", {"city": "Oslo"})],
    "truncated": [Say("Hel"), Stop("truncated")],
    "refused": [Say("No."), Stop("refused")],
}


@pytest.mark.filterwarnings("ignore:Interaction stopped before completion")
@pytest.mark.parametrize("reply", REPLIES)
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_the_mocks_parse_in_the_sdk(server, sdk, api, reply, stream):
    server.play(REPLIES[reply])
    parsed = sdk(api, stream=True) if stream else [sdk(api)]
    assert parsed
    for each in parsed:
        assert not list(undeclared(each))


def undeclared(value):
    """The fields and variants that an SDK passed through without knowing them."""
    if isinstance(value, pydantic.BaseModel):
        # Servers of open models add this one to OpenAI's.
        yield from (value.model_extra or {}).keys() - {"reasoning_content"}
        yield from re.findall("^Unknown.*", type(value).__name__)
        yield from undeclared(list(vars(value).values()))
    elif isinstance(value, list):
        for each in value:
            yield from undeclared(each)


def test_a_narrowed_schema_is_one_that_the_sdk_leaves_as_it_is(create, server):
    import anthropic
    from openai.lib._pydantic import _ensure_strict_json_schema

    word = Annotated[str, thinkwell.Field(min_length=2, pattern="^a")]
    server.otherwise = '{"result": null}'
    for api in ("openai", "anthropic"):
        create(api).think(set[word] | int | None).run()
    strict = server.requests[0].body["text"]["format"]["schema"]
    copy = json.loads(json.dumps(strict))
    assert _ensure_strict_json_schema(copy, path=(), root=copy) == strict
    narrowed = server.requests[1].body["output_config"]["format"]["schema"]
    assert anthropic.transform_schema(narrowed) == narrowed
