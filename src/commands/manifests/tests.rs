use std::fs;

use super::*;

const HEALTHY: &str = include_str!("../../../testdata/manifests/healthy.yaml");
const LIST: &str = include_str!("../../../testdata/manifests/list.json");

fn piped(bytes: impl AsRef<[u8]>) -> Result<Vec<Manifest>, String> {
    read(&["-".into()], &mut bytes.as_ref()).map_err(|error| error.to_string())
}

fn names(manifests: &[Manifest]) -> Vec<&str> {
    manifests.iter().map(|manifest| manifest.service.metadata.name.as_deref().unwrap()).collect()
}

fn service(name: &str) -> String {
    format!("apiVersion: v1\nkind: Service\nmetadata: {{name: {name}}}\n")
}

#[test]
fn services_are_found_with_their_lines_and_source_text() {
    let manifests = piped(HEALTHY).unwrap();
    assert_eq!(names(&manifests), ["db", "cache"]);
    let db = &manifests[0];
    assert_eq!(["example.com/version", "spec.ports", "absent"].map(|key| db.line_of(key)), [22, 26, 13]);
    assert_eq!(db.service.metadata.annotations.as_ref().unwrap()["example.com/version"], "1.10");
    assert_eq!(db.service.spec.as_ref().unwrap().ports.as_ref().unwrap()[0].port, 5432);
}

#[test]
fn the_way_a_file_is_saved_changes_nothing() {
    for clean in [HEALTHY, LIST] {
        let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(piped(&windows).unwrap(), piped(clean).unwrap());
        assert_eq!(piped(utf16).unwrap(), piped(clean).unwrap());
    }
    assert_eq!(piped(LIST.replace("  ", "\t")).unwrap(), piped(LIST).unwrap());
}

#[test]
fn json_values_may_follow_each_other() {
    let manifests = piped(format!("{LIST}\u{feff}{LIST}")).unwrap();
    assert_eq!(manifests.iter().map(|one| one.line_of("azlb/reclaim-policy")).collect::<Vec<_>>(), [10, 26]);
    assert_eq!(manifests[0].service.metadata.annotations.as_ref().unwrap()["example.com/note"], "🚀 a/b");
}

#[test]
fn lists_hold_any_kind() {
    let list = "{kind: List, items: [{metadata: {name: a}}, null, {kind: Service, metadata: {name: b}, spec: ~}]}";
    assert_eq!(names(&piped(list).unwrap()), ["b"]);
    assert_eq!(names(&piped(format!("[{list}, {list}]")).unwrap()), ["b", "b"]);
    assert_eq!(piped("kind: Pod\n"), Ok(vec![]));
}

#[test]
fn own_keys_win_over_merged_ones_and_earlier_merges_over_later() {
    let text = "x: &x {a: x, b: x}\ny: &y {b: y, c: y}\nkind: Service\nmetadata: {annotations: {a: own, <<: [*x, *y]}}";
    let manifest = &piped(text).unwrap()[0];
    assert_eq!(manifest.service.metadata.annotations.as_ref().unwrap().values().collect::<Vec<_>>(), ["own", "x", "y"]);
    assert_eq!(manifest.line_of("c"), 2);
}

#[test]
fn errors_name_the_line() {
    for (last_line, expected) in [
        ("spec: {ports: [{port: http}]}", "\"http\" for port"),
        ("spec: {ports: 80}", "spec cannot be read"),
        ("spec: {type: loadbalancer}", "LoadBalancer"),
        ("--- {kind: service}", "use v1 and Service"),
        ("spec: [a]", "spec is not a map"),
        ("metadata: {annotations: {key: {{ .Values.x }}}}", "no text for key"),
        ("metadata: {name: {{ .Release.Name }}}", "no text for metadata.name"),
        ("spec: {ports: [}", "not valid YAML"),
        ("spec: &a {b: *a}", "its own anchor"),
        ("--- text", "plain text"),
    ] {
        let error = piped(service("web") + last_line).unwrap_err();
        assert!(error.starts_with("<stdin>:4: ") && error.contains(expected), "{error}");
    }
}

#[test]
fn runaway_input_is_refused() {
    let chain = |value: fn(usize) -> String, length| {
        (1..length).fold("a0: &a0 x\n".to_owned(), |text, n| format!("{text}a{n}: &a{n} {}\n", value(n - 1)))
    };
    assert!(piped(chain(|n| format!("[*a{n}, *a{n}, *a{n}]"), 40)).unwrap_err().contains("aliases"));
    assert!(piped(chain(|n| format!("{{<<: *a{n}}}"), 200)).unwrap_err().contains("deeper"));
    for opening in ["[", "{\"a\":", "- "] {
        assert!(piped(opening.repeat(100_000)).unwrap_err().contains("limit"), "{opening}");
    }
    assert!(read(&["-".into()], &mut io::repeat(b' ')).unwrap_err().to_string().contains("64 MiB"));
    let ports = format!("kind: Service\nspec: {{ports: [{}]}}", "{},".repeat(100_000));
    assert!(piped(ports).unwrap_err().contains("100000 values"));
    let items = format!("kind: ServiceList\nitems: [{}]", "{},".repeat(50_001));
    assert!(piped(items).unwrap_err().contains("50000 Services"));
}

#[test]
fn deep_and_large_schemas_pass() {
    let schema = format!("kind: CustomResourceDefinition\nspec: {}x{}\n---\n", "{a: ".repeat(80), "}".repeat(80));
    assert_eq!(names(&piped(schema.repeat(300) + &service("web")).unwrap()), ["web"]);
}

#[test]
fn directories_are_read_in_order_and_once() {
    let root = tempfile::tempdir().unwrap();
    for directory in ["b", ".git", "empty"] {
        fs::create_dir(root.path().join(directory)).unwrap();
    }
    for (file, name) in [("c.YML", "c"), ("b/x.yaml", "b"), ("a.json", "a"), ("d.txt", "d"), (".git/e.yaml", "e")] {
        fs::write(root.path().join(file), service(name)).unwrap();
    }
    #[cfg(unix)]
    std::os::unix::fs::symlink(root.path(), root.path().join("b/loop")).unwrap();
    let under =
        |names: &[&str]| read(&names.iter().map(|name| root.path().join(name)).collect::<Vec<_>>(), &mut io::empty());
    assert_eq!(names(&under(&["", "a.json", "d.txt"]).unwrap()), ["a", "b", "c", "d"]);
    assert!(under(&["empty"]).unwrap_err().to_string().contains("holds no"));
    assert!(under(&["absent.yaml"]).unwrap_err().to_string().contains("absent.yaml: cannot be read"));
}
