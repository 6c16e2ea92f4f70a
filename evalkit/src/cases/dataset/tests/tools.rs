//! Files of tools.

use super::*;
use crate::context::Tool;

fn load_tools(content: &Value) -> Result<Vec<Tool>, String> {
    let (_folder, path) = file("tools.json", format!("{content:#}"));
    Tool::load(path).map_err(|error| error.to_string())
}

#[test]
fn every_vendors_form_gives_the_same_tool() {
    let schema = json!({"type": "object", "properties": {"type": {"type": "array", "items": {"type": "string"}}}});
    let capitals = json!({"type": "OBJECT", "properties": {"type": {"type": "ARRAY", "items": {"type": "STRING"}}}});
    let with =
        |key: &str, schema: &Value| json!({"name": "f", "description": "Does.", key: schema});
    for form in [
        json!([{"type": "function", "function": with("parameters", &schema)}]),
        json!([{"type": "function", "name": "f", "description": "Does.", "parameters": schema, "strict": true}]),
        json!([with("input_schema", &schema)]),
        json!({"jsonrpc": "2.0", "id": 1, "result": {"tools": [with("inputSchema", &schema)]}}),
        json!([{"functionDeclarations": [with("parametersJsonSchema", &schema)]}]),
        json!({"tools": [{"function_declarations": [with("parameters", &capitals)]}]}),
    ] {
        let tools = load_tools(&form).unwrap();
        let read: Vec<_> =
            tools.iter().map(|t| (t.name(), t.description(), t.parameters())).collect();
        assert_eq!(read, [("f", "Does.", &schema)], "{form}");
    }
}

#[test]
fn a_broken_file_of_tools_is_refused() {
    for (tools, cause) in [
        (json!([]), "the file has no tools"),
        (json!([{"name": "f"}, {"name": "f"}]), "tools.json:5: two tools are named `f`"),
        (json!([{"description": "Does."}]), "tools.json:2: a tool has no name"),
        (json!([{"type": "bash_20250124", "name": "bash"}]), "is not supported"),
        (
            json!([{"name": "f", "paramaters": {"type": "object"}}]),
            "must not be under `paramaters`",
        ),
        (json!([{"name": "f", "parameters": ["city"]}]), "must be a JSON Schema"),
        (json!({"tools": ["f"]}), "`tools[0]`: a tool must be an object"),
    ] {
        let error = load_tools(&tools).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_tool_is_strict_only_if_it_says_so() {
    let tools = json!([
        {"type": "function", "function": {"name": "chat", "strict": true}},
        {"name": "anthropic", "input_schema": {"type": "object"}, "strict": true},
        {"name": "lax", "strict": false},
        {"name": "silent"},
    ]);
    let flags =
        Vec::from_iter(load_tools(&tools).unwrap().iter().map(|tool| tool.spec.is_strict()));
    assert_eq!(flags, [true, true, false, false]);
    let refusal = load_tools(&json!([{"name": "a", "strict": "yes"}])).unwrap_err();
    assert!(refusal.contains("`strict` must be true or false"), "{refusal}");
}
