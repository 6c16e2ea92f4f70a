//! An interaction's settings and tools, as those of `generateContent`.

use serde_json::{Value, json};

use super::object::{Object, unserved};
use crate::protocol::body::Body;
use crate::protocol::serve::Refusal;

/// The settings that differ only in their names.
const RENAMED: [(&str, &str); 5] = [
    ("temperature", "generationConfig.temperature"),
    ("top_p", "generationConfig.topP"),
    ("max_output_tokens", "generationConfig.maxOutputTokens"),
    ("seed", "generationConfig.seed"),
    ("stop_sequences", "generationConfig.stopSequences"),
];

const MEDIA_TYPE: &str = "generationConfig.responseMimeType";

pub(super) fn all_but_the_contents(mut request: Object) -> Result<Value, Refusal> {
    let mut body = Body::default();
    let system: Option<String> = request.take("system_instruction")?;
    body.set("systemInstruction.parts", system.map(|text| json!([{"text": text}])));
    let declarations = each(request.take_objects("tools")?, declaration)?;
    body.set("tools", declarations.map(|all| json!([{"functionDeclarations": all}])));
    set_generation_config(&mut body, request.take_object("generation_config")?)?;
    set_response_format(&mut body, &mut request)?;
    body.set("safetySettings", each(request.take_objects("safety_settings")?, safety_setting)?);
    body.set("serviceTier", request.take_any("service_tier"));
    body.set("cachedContent", request.take_any("cached_content"));
    body.set("labels", request.take_any("labels"));
    request.finish()?;
    Ok(body.fields.into())
}

/// `None` for an empty list.
fn each(
    objects: Vec<Object>,
    convert: fn(Object) -> Result<Value, Refusal>,
) -> Result<Option<Vec<Value>>, Refusal> {
    let converted: Vec<_> = objects.into_iter().map(convert).collect::<Result<_, _>>()?;
    Ok(Some(converted).filter(|converted| !converted.is_empty()))
}

fn declaration(mut tool: Object) -> Result<Value, Refusal> {
    let kind = tool.take_text("type")?;
    if kind != "function" {
        return Err(tool.unserved_type(&kind));
    }
    let mut declaration = Body::default();
    declaration.set("name", tool.take_text("name")?);
    declaration.set("description", tool.take::<String>("description")?);
    declaration.set("parametersJsonSchema", tool.take_any("parameters"));
    if tool.take("defer_loading")? == Some(true) {
        return Err(unserved(&format!("`{}`", tool.path_of("defer_loading"))));
    }
    tool.finish()?;
    Ok(declaration.fields.into())
}

fn safety_setting(mut setting: Object) -> Result<Value, Refusal> {
    let category = format!("HARM_CATEGORY_{}", setting.take_text("type")?.to_uppercase());
    let threshold = setting.take_text("threshold")?.to_uppercase();
    setting.finish()?;
    Ok(json!({"category": category, "threshold": threshold}))
}

fn set_generation_config(body: &mut Body, mut config: Object) -> Result<(), Refusal> {
    for (name, path) in RENAMED {
        body.set(path, config.take_any(name));
    }
    let level = config.take::<String>("thinking_level")?.map(|level| level.to_uppercase());
    body.set("generationConfig.thinkingConfig.thinkingLevel", level);
    let summarises = config.take::<String>("thinking_summaries")?.map(|mode| mode != "none");
    body.set("generationConfig.thinkingConfig.includeThoughts", summarises);
    body.set("toolConfig.functionCallingConfig", tool_choice(&mut config)?);
    // It only says where a stream is cut.
    config.take::<bool>("stream_function_call_arguments")?;
    config.finish()
}

fn tool_choice(config: &mut Object) -> Result<Value, Refusal> {
    let mut choice = match config.take_any("tool_choice") {
        Value::Null => return Ok(Value::Null),
        Value::String(mode) => return Ok(json!({"mode": mode.to_uppercase()})),
        choice => Object::new(choice, config.path_of("tool_choice"))?,
    };
    let mut allowed = choice.take_object("allowed_tools")?;
    let mode =
        allowed.take::<String>("mode")?.map_or("AUTO".to_owned(), |mode| mode.to_uppercase());
    let names: Option<Vec<String>> = allowed.take("tools")?;
    allowed.finish()?;
    choice.finish()?;
    Ok(match names {
        None => json!({"mode": mode}),
        // `AUTO` takes no names. `VALIDATED` does, and also leaves the model free to call nothing.
        Some(names) if mode == "AUTO" => {
            json!({"mode": "VALIDATED", "allowedFunctionNames": names})
        }
        Some(names) => json!({"mode": mode, "allowedFunctionNames": names}),
    })
}

fn set_response_format(body: &mut Body, request: &mut Object) -> Result<(), Refusal> {
    let modalities: Vec<String> = request.take("response_modalities")?.unwrap_or_default();
    if let Some(other) = modalities.iter().find(|kind| !kind.eq_ignore_ascii_case("text")) {
        return Err(unserved(&format!("`{other:.60}` among `response_modalities`")));
    }
    let format = match request.take_any("response_format") {
        Value::Array(formats) if formats.len() > 1 => {
            return Err(unserved("more than one `response_format`"));
        }
        Value::Array(mut formats) => formats.pop().unwrap_or_default(),
        format => format,
    };
    let mut media_type: Option<String> = request.take("response_mime_type")?;
    let schema = match format["type"].as_str() {
        Some("text" | "image" | "audio" | "video") => {
            let mut format = Object::new(format, "response_format".to_owned())?;
            let kind = format.take_text("type")?;
            if kind != "text" {
                return Err(format.unserved_type(&kind));
            }
            media_type = format.take("mime_type")?.or(media_type);
            let schema = format.take_any("schema");
            format.finish()?;
            schema
        }
        // The format may also be the schema itself.
        _ => format,
    };
    let implied = (!schema.is_null()).then(|| "application/json".to_owned());
    body.set(MEDIA_TYPE, media_type.or(implied));
    body.set("generationConfig.responseJsonSchema", schema);
    Ok(())
}
