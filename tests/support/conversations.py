"""Requests that between them reach most branches of real chat templates."""

AWKWARD = " <b>'é' & \"字\"</b> \\ 🦙\n\n{{ x }}\u00a0"


def message(role, content, **more):
    return {"role": role, "content": content, **more}


def call(name, arguments, identifier):
    return {"id": identifier, "type": "function", "function": {"name": name, "arguments": arguments}}


def tool(name, properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    description = f'Does {name}\'s <work> & "more".'
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def described(kind, **more):
    return {"type": kind, "description": f"Some {kind}, é.", **more}


SIMPLE_TOOL = tool("weather", {"city": described("string"), "days": described("integer", default=1)})
NESTED_TOOL = tool(
    "plan",
    {
        "unit": described("string", enum=["c", "f"], default="c"),
        "stops": described("array", items={"type": "object", "properties": {"at": described("number")}}),
        "names": described("array", items={"type": "string"}),
        "options": described("object", properties={"fast": described("boolean")}, required=["fast"]),
        "limit": {"type": ["integer", "null"], "maximum": 2**64 - 1, "nullable": True},
    },
)
ARGUMENTS = {"city": AWKWARD, "days": 3, "at": 1.5e-7, "fast": True, "no": None, "list": [1.0, "a'"], "b": {"a": {}}}
SYSTEM, USER = message("system", "Be brief.\n"), message("user", AWKWARD)
ANSWER = message("assistant", " Sure. ")
PARTS = [{"type": "text", "text": "Look: "}, {"type": "text", "text": AWKWARD}]


def tool_round(count, arguments=ARGUMENTS, content=""):
    calls = [call("weather", arguments, f"call0000{i}") for i in range(count)]
    results = [message("tool", '{"c": 7}', tool_call_id=one["id"], name="weather") for one in calls]
    return [message("assistant", content, tool_calls=calls), *results]


THOUGHT = message("assistant", "Four.", reasoning_content="\nAdd them.\n", thinking="Add them.")
REQUESTS = {
    "one turn": {"messages": [USER]},
    "system": {"messages": [SYSTEM, USER, ANSWER, USER]},
    "no prompt": {"messages": [USER, ANSWER], "add_generation_prompt": False},
    "late system": {"messages": [SYSTEM, USER, SYSTEM, USER]},
    "odd role": {"messages": [message("developer", "Be kind."), USER, message("critic", "No.")]},
    "tools": {"messages": [SYSTEM, USER], "tools": [SIMPLE_TOOL]},
    "no tools": {"messages": [USER], "tools": []},
    "nested tools": {"messages": [USER], "tools": [SIMPLE_TOOL, NESTED_TOOL]},
    "call": {"messages": [USER, *tool_round(1)], "tools": [SIMPLE_TOOL]},
    "two calls": {"messages": [SYSTEM, USER, *tool_round(2, content="Wait."), ANSWER, USER], "tools": [SIMPLE_TOOL]},
    "text arguments": {"messages": [USER, *tool_round(1, '{"city": "Oslo"}', None)], "tools": [SIMPLE_TOOL]},
    "reasoning": {"messages": [USER, THOUGHT, USER, THOUGHT], "enable_thinking": True, "reasoning_effort": "high"},
    "inline reasoning": {
        "messages": [USER, message("assistant", "<think>\nHm.\n</think>\n\nFour."), USER],
        "enable_thinking": False,
    },
    "parts": {"messages": [message("system", PARTS[:1]), message("user", PARTS), message("assistant", PARTS), USER]},
    "image": {"messages": [message("user", [{"type": "image"}, *PARTS])]},
    "documents": {"messages": [USER], "documents": [{"doc_id": 1, "title": "T", "text": AWKWARD}]},
}
