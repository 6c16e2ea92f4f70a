mod answering;
mod connecting;
mod limits;

use std::path::Path;

use super::*;

fn options() -> ModelOptions {
    ModelOptions { concurrency: 64, ..ModelOptions::default() }
}

/// Models that see these variables, and none of the process's own.
fn models(toml: &str, options: ModelOptions, variables: &'static [(&str, &str)]) -> Models {
    let lookup = |name: &str| Some(variables.iter().find(|pair| pair.0 == name)?.1.to_owned());
    let config = Config::parse(toml, Path::new("")).unwrap();
    Models { variables: Box::new(lookup), ..Models::new(&config, options) }
}
