"""The classes and aliases that you may need in annotations and in `isinstance`."""

from ._budgets.budget import Spent
from ._budgets.prices import Prices
from ._calls.context import Context
from ._mcp import McpServer, McpTool
from ._options import AgentOptions, DirectOptions, PlanOptions, RunOptions
from ._schema import Schema
from ._scoring import Comparison, Miss
from ._turns.task import Rejection
from ._values.backend_options import (
    DataHandling,
    Effort,
    NativeTool,
    PromptCache,
    ResponseFormat,
    Thinking,
)
from ._values.events import Message, PlanEntry, PlanUpdate, Thought, ToolDone, ToolStart, ToolUpdate
from ._values.items import (
    FunctionCall,
    FunctionCallOutput,
    Image,
    Item,
    MessageItem,
    NativeToolCall,
    Original,
    Reasoning,
    Text,
)
from ._values.permissions import Permissions
from ._values.response import (
    ArgumentsDelta,
    ArgumentsDone,
    CallStart,
    Complete,
    Created,
    Delta,
    Done,
    ExecutionDone,
    ExecutionStart,
)

__all__ = [
    "AgentOptions",
    "ArgumentsDelta",
    "ArgumentsDone",
    "CallStart",
    "Comparison",
    "Complete",
    "Context",
    "Created",
    "DataHandling",
    "Delta",
    "DirectOptions",
    "Done",
    "Effort",
    "ExecutionDone",
    "ExecutionStart",
    "FunctionCall",
    "FunctionCallOutput",
    "Image",
    "Item",
    "McpServer",
    "McpTool",
    "Message",
    "MessageItem",
    "Miss",
    "NativeTool",
    "NativeToolCall",
    "Original",
    "Permissions",
    "PlanEntry",
    "PlanOptions",
    "PlanUpdate",
    "Prices",
    "PromptCache",
    "Reasoning",
    "Rejection",
    "ResponseFormat",
    "RunOptions",
    "Schema",
    "Spent",
    "Text",
    "Thinking",
    "Thought",
    "ToolDone",
    "ToolStart",
    "ToolUpdate",
]
