//! A file that the user names for output.

use super::{RECORD, RECORDING, alone, model, package};

#[test]
fn output_replaces_earlier_output_and_nothing_else() {
    let sandbox = package(&model(), 1);
    alone(&sandbox, RECORD).exits(0);
    sandbox.write("rows.csv", "prompt,expected_tool\nOslo,get_weather\n");
    sandbox.write("index.html", "<!doctype html>\n<html lang=\"en\">\n<title>Our shop</title>");
    #[cfg_attr(not(unix), expect(unused_mut))]
    let mut precious = vec!["rows.jsonl", "rows.csv", "index.html", "evalkit.toml", RECORDING];
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("rows.jsonl", sandbox.path("link.html")).unwrap();
        precious.push("link.html");
    }
    let exports =
        ["jsonl", "csv", "junit", "markdown"].map(|format| format!("export -f {format} -o"));
    let logs = ["pretty", "json"]
        .map(|format| format!("run rows.jsonl --tools tools.json --format {format} --logfile"));
    let commands = exports.into_iter().chain(logs).chain(["report -o".to_owned()]);
    for (command, number) in commands.zip(1..) {
        for file in &precious {
            let before = sandbox.read(file);
            sandbox.cli(&format!("{command} {file}")).exits(2).says("name another file");
            assert_eq!(sandbox.read(file), before);
        }
        for _ in 0..2 {
            sandbox.cli(&format!("{command} output-{number}")).exits(0);
        }
    }
}
