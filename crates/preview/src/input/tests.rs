use serde_json::{Value, json};

use super::*;

const HEAD: &str = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\n";

fn read(bytes: impl AsRef<[u8]>) -> Result<Vec<Value>, String> {
    let mut reader = Reader::default();
    let read = reader.read("f.yaml", bytes.as_ref());
    read.map_err(|problem| problem.to_string())?;
    Ok(reader.finish().into_iter().map(|it| it.value).collect())
}

fn spec(yaml: &str) -> Result<Value, String> {
    Ok(read(format!("{HEAD}spec: {yaml}\n"))?[0]["spec"].take())
}

#[test]
fn scalars_keys_and_merges_mean_what_they_do_to_kubectl() {
    let cases = [
        (
            "[y, Yes, on, TRUE, n, no, OFF, yEs]",
            json!([true, true, true, true, false, false, false, "yEs"]),
        ),
        ("[~, null, NULL, 'null']", json!([null, null, null, "null"])),
        (
            "[0644, 0o644, 0x_1F, -0b101, 089, 1_000, +1]",
            json!([420, 420, 31, -5, 89, 1000, 1]),
        ),
        (
            "[1e3, 1.0, 1., .5, 1.10, 1e-3, -0.0]",
            json!([1000, 1, 1, 0.5, 1.1, 0.001, 0]),
        ),
        (
            "[_1, ._5, 0x, 1e, é, 12e4567, +inf, 1.2.3]",
            json!(["_1", "._5", "0x", "1e", "é", "12e4567", "+inf", "1.2.3"]),
        ),
        (
            "[2001-01-01, 2001-12-14T21:59:43Z, 1:30]",
            json!(["2001-01-01", "2001-12-14T21:59:43Z", "1:30"]),
        ),
        (
            "[!!str 1, !!int '1', !!binary aGk=, !own 1]",
            json!(["1", 1, "hi", "1"]),
        ),
        (
            "{on: a, 0x10: b, 1.50: c, 1e10: d, oN: e}",
            json!({"true": "a", "16": "b", "1.5": "c", "1e+10": "d", "oN": "e"}),
        ),
        ("{a: 1, a: 2}", json!({"a": 2})),
        ("{a: 1, <<: {a: 2, b: 2}, b: 3}", json!({"a": 2, "b": 3})),
        (
            "{<<: [{a: 1}, {a: 2, b: 2}], '<<': 3}",
            json!({"a": 1, "b": 2, "<<": 3}),
        ),
        (
            "[&x {a: 1}, *x, {<<: *x, b: 2}]",
            json!([{"a": 1}, {"a": 1}, {"a": 1, "b": 2}]),
        ),
    ];
    for (yaml, expected) in cases {
        assert_eq!(spec(yaml), Ok(expected), "{yaml}");
    }
    for refused in [
        ".inf", "!!int x", "{~: a}", "{[1]: a}", "{<<: 1}", "&x [*x]",
    ] {
        assert!(
            spec(refused).unwrap_err().starts_with("f.yaml:4: "),
            "{refused}"
        );
    }
}

#[test]
fn every_way_of_saving_gives_the_same_objects() {
    let object = |name: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"k": "é😀\nb\n"}});
    let yaml = |name: &str| {
        format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  k: |\n    é😀\n    b\n"
        )
    };
    let (a, b) = (object("a"), object("b"));
    let clean = format!("{}---\n{}", yaml("a"), yaml("b"));
    let utf16 = |unit: fn(u16) -> [u8; 2]| -> Vec<u8> {
        let text = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        text.encode_utf16().flat_map(unit).collect()
    };
    let mut exported = a.clone();
    exported["status"] = json!({"phase": "Active"});
    exported["metadata"] =
        json!({"name": "a", "uid": "u", "resourceVersion": "7", "managedFields": []});
    let bare = |it: &Value| json!({"metadata": it["metadata"], "data": it["data"]});
    let texts = [
        clean.clone(),
        clean.trim_end().to_owned(),
        format!(
            "# c\n---\n---\n{}--- # c\n# c\n---\n{}...\n",
            yaml("a"),
            yaml("b")
        ),
        format!("\u{feff}{}---\n\u{feff}{}", yaml("a"), yaml("b")),
        format!("{a:#}\n{b}")
            .replace("😀", "\\ud83d\\ude00")
            .replace("  ", "\t"),
        format!("{a}\n---\n{b}"),
        format!(" {a}{b}\n"),
        json!({"apiVersion": "v1", "kind": "List", "items": [exported, b]}).to_string(),
        json!({"apiVersion": "v1", "kind": "ConfigMapList", "items": [bare(&a), bare(&b)]})
            .to_string(),
    ];
    let encoded = [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)];
    for bytes in texts.map(String::into_bytes).into_iter().chain(encoded) {
        let shown = String::from_utf8_lossy(&bytes);
        assert_eq!(read(&bytes), Ok(vec![a.clone(), b.clone()]), "{shown}");
    }
}

#[test]
fn what_is_no_manifest_is_refused_at_its_line() {
    let cases: [(&[u8], &str); 10] = [
        (
            b"```yaml\na: 1\n```\n",
            "f.yaml:1: this is not valid YAML or JSON: remove the Markdown fence",
        ),
        (
            b"a:\xc2\xa01\nb: 2\n",
            "f.yaml:2: this is not valid YAML or JSON: this line or the one before has a no-break",
        ),
        (
            b"{\n\"a\": 1\n\"b\": 2}",
            "f.yaml:3: this is not valid YAML or JSON: ",
        ),
        (b"a: 1\nb: \xe9\n", "f.yaml:2: this is neither UTF-8"),
        (b"a\0:\0", "f.yaml:1: this is not valid YAML"),
        (b"a: 1\n b: 2\n", "f.yaml:2: this is not valid YAML"),
        (b"---\n- a\n", "f.yaml:2: this is no Kubernetes object"),
        (
            b"apiVersion: v1\nKind: Pod\n",
            r#"f.yaml:2: unknown field "Kind"; the nearest valid name is "kind""#,
        ),
        (
            b"apiVersion: v1\nkind: Pod\nmetadata:\n  name: 1\n",
            "f.yaml:4: name must be a string",
        ),
        (
            b"{\"apiVersion\": \"v1\", \"kind\": \"Pod\",\n\"metadata\": {}}",
            r#"f.yaml:2: the field "name" is missing"#,
        ),
    ];
    for (bytes, expected) in cases {
        let message = read(bytes).unwrap_err();
        assert!(message.starts_with(expected), "{message}");
    }
}

/// On a stack like those of the program's threads. A test's own is smaller.
#[test]
fn input_beyond_the_limits_is_refused_before_it_is_expanded() {
    let thread = std::thread::Builder::new().stack_size(8 << 20);
    thread.spawn(check_the_limits).unwrap().join().unwrap();
}

fn check_the_limits() {
    let nested = |depth: usize| format!("{}1{}", "[".repeat(depth), "]".repeat(depth));
    assert!(spec(&nested(99)).is_ok());
    assert!(spec(&nested(100)).unwrap_err().contains("100 levels"));
    let through_aliases = format!("[&a {}, {}]", nested(60), nested(60).replace('1', "*a"));
    assert!(spec(&through_aliases).unwrap_err().contains("100 levels"));
    let json = read(format!("{{\"a\": {}}}", nested(10_000))).unwrap_err();
    assert!(json.contains("limit"), "{json}");

    let doubling = |first: &str| {
        let levels = (1..60).map(|n| format!("&a{n} [*a{0}, *a{0}]", n - 1));
        format!("[&a0 {first}, {}]", levels.collect::<Vec<_>>().join(", "))
    };
    let many = yaml::documents(doubling("1").as_bytes(), 1000).err();
    assert!(many.unwrap().message.contains("passes the limit"));
    let large = spec(&doubling(&"x".repeat(100_000)));
    assert!(large.unwrap_err().contains("32 MiB"));
    assert!(
        read(vec![b' '; MAX_BYTES + 1])
            .unwrap_err()
            .contains("32 MiB")
    );
}
