//! Tables and folders as inputs, and tables as outputs.

use image::ImageFormat;

use crate::{Workdir, assert_has};

const RENT: &str = "run examples/rent/model --input";
const TABLE: &str = "id,area,rooms,district\na,54.5,2,centre\nb,1250.5,12,north\n";
const RENTS: &str = "id,rent\na,1045.0\nb,13755.0\n";

fn score(dir: &Workdir, name: &str, contents: impl AsRef<[u8]>) -> String {
    dir.write(name, contents);
    dir.succeeds(&format!("{RENT} {name}"))
}

#[test]
fn a_value_for_one_row_is_repeated_for_each() {
    let dir = Workdir::with_examples();
    dir.write("rows.csv", "id,area,district\na,54.5,centre\nb,1250.5,north\n");
    let expected = score(&dir, "whole.csv", TABLE.replace(",12,", ",2,"));
    assert_eq!(dir.succeeds(&format!("{RENT} rows.csv --input rooms=2")), expected);
    dir.write("rows.csv", "id,area,rooms\na,54.5,2\nb,1250.5,12\n");
    let expected = score(&dir, "whole.csv", TABLE.replace("centre", "north"));
    assert_eq!(dir.succeeds(&format!("{RENT} rows.csv --input district=\"north\"")), expected);
}

#[test]
fn a_table_gives_the_same_scores_however_it_was_saved() {
    let dir = Workdir::with_examples();
    for table in [
        TABLE,
        &format!("\u{feff}{}", TABLE.replace('\n', "\r\n")),
        &TABLE.replace('\n', "\r"),
        &TABLE.replace(',', "\t"),
        &TABLE.replace(',', " , "),
        TABLE.trim_end(),
        "id;area;rooms;district\na;54,5;2;centre\nb;1.250,5;12;north\n",
        "sep=;\nid;area;rooms;district\na;54,5;2,0;centre\nb;1\u{a0}250,50 €;12;north\n",
        "\"id\",\"area\",\"rooms\",\"district\"\n\"a\",\"54.5\",\"2\",\"centre\"\n\"b\",\"1,250.5\",\"12\",\"north\"\n",
        "id, area, rooms, district\na, 54.5, 2, \"centre\"\nb, \"1,250.5\", 12, \"north\"\n",
        "Rentals, in May,,\n\nid,Area,ROOMS,District,,\n,,,\na,54.5,2,centre,,\n\nb,1.2505E+03,12,north,,\n,,,\n",
        "district,rooms,id,area\ncentre,2,a,54.5\ndistrict,rooms,id,area\nnorth,12,b,1250.5\n",
    ] {
        assert_eq!(score(&dir, "t.csv", table), RENTS, "{table:?}");
    }
    let utf16 = format!("\u{feff}{}", TABLE.replace(',', "\t"));
    assert_eq!(score(&dir, "t.txt", Vec::from_iter(utf16.encode_utf16().flat_map(u16::to_le_bytes))), RENTS);
    let objects = r#"{"id": "a", "area": 54.5, "rooms": 2, "district": "centre"}

        {"district": ["north"], "rooms": 12.0, "area": "1250.5", "id": "b"}"#;
    assert_eq!(score(&dir, "t.jsonl", objects), RENTS);
}

#[test]
fn a_row_that_cannot_be_read_is_named_and_no_file_is_left() {
    let dir = Workdir::with_examples();
    let header = "id,area,rooms,district\r\n\r\na,1.5,2,centre\r\n";
    for (row, parts) in [
        (&b"b,,2,north"[..], &["row 4", "\"area\"", "empty"][..]),
        (b"b,n/a,2,north", &["row 4", "\"n/a\" is not a number"]),
        (b"b,1,2.5,north", &["row 4", "\"rooms\"", "int64", "2.5"]),
        (b"b,\"1,5\",2,north", &["row 4", "decimal point"]),
        (b"b,1,5,2,north", &["row 4", "5 cells"]),
        (b"b,1,2", &["row 4", "ends before column \"district\""]),
        (b"b,12%,2,north", &["row 4", "percentage"]),
        (b"b,1e39,2,north", &["row 4", "too large for float32"]),
        (b"b,1,2,\"north\r\nc,1,2,north", &["row 4", "quote is never closed"]),
        (b"b,1,2,Z\xfcrich", &["row 4", "UTF-8"]),
    ] {
        dir.write("t.csv", [header.as_bytes(), row].concat());
        dir.fails(1, &format!("{RENT} t.csv -o out.csv"), parts);
        assert!(!dir.path("out.csv").exists());
    }
    for (table, parts) in [
        ("id,size,rooms,district\na,1,2,x\n", &["no column for input \"area\"", "\"size\"", "--columns"][..]),
        ("area,area,rooms,district\n1,1,2,x\n", &["columns 1 and 2"]),
        ("area,rooms,district\n", &["no rows"]),
        ("", &["empty"]),
    ] {
        dir.write("t.csv", table);
        dir.fails(1, &format!("{RENT} t.csv"), parts);
    }
    dir.fails(2, &format!("{RENT} t.csv -o ./t.csv"), &["another name"]);
}

#[test]
fn a_row_that_the_model_rejects_is_named() {
    let dir = Workdir::new();
    dir.write(
        "model.mlir",
        "func.func @main(%id: tensor<?xi32>) { %table = core.constant dense<[1.0, 2.0]> : tensor<2xf32>
           %axis = core.constant dense<0> : tensor<i32>
           %y = core.gather(%table, %id, %axis) return %y : tensor<?xf32> }",
    );
    dir.write("t.csv", "arg0\n0\n1\n5\n0\n");
    dir.fails(1, "run model.mlir -i t.csv", &["row 4 of t.csv", "5"]);
}

#[test]
fn a_number_that_could_be_two_needs_the_decimal_mark() {
    let dir = Workdir::with_examples();
    dir.write("t.csv", "area;rooms;district\n1.250;0;x\n");
    dir.fails(1, &format!("{RENT} t.csv"), &["row 2", "1.250 or 1250", "--decimal"]);
    assert_eq!(dir.succeeds(&format!("{RENT} t.csv --decimal comma")), "rent\n12500.0\n");
    assert_eq!(dir.succeeds(&format!("{RENT} t.csv --decimal point")), "rent\n12.5\n");
    // A later row tells.
    assert_eq!(score(&dir, "t.csv", "area;rooms;district\n1.250;0;x\n0,5;0;x\n"), "rent\n12500.0\n5.0\n");
}

#[test]
fn a_misspelt_word_and_a_row_of_totals_get_a_warning() {
    let dir = Workdir::with_examples();
    dir.write("t.csv", format!("{TABLE}c,1,1,south\nd,1,1,North\nTotal,1,1,\n"));
    let warnings = dir.tfmill(&format!("{RENT} t.csv")).err;
    assert_has(&warnings, &["row 5 of t.csv: input \"district\" knows \"north\"", "row 6 starts with \"Total\""]);
    assert_eq!(warnings.lines().count(), 2);
}

#[test]
fn a_code_fence_or_a_comment_among_the_rows_is_named() {
    let dir = Workdir::with_examples();
    for (text, cause) in
        [(format!("```csv\n{TABLE}```\n"), "code fence"), (format!("{TABLE}# Two, so far\n"), "comment")]
    {
        dir.write("t.csv", text);
        dir.fails(1, &format!("{RENT} t.csv"), &[cause, "remove the line"]);
    }
}

#[test]
fn what_is_not_json_lines_is_named() {
    let dir = Workdir::with_examples();
    for (line, cause) in [
        (r#"{"area": NaN, "rooms": 1, "district": "x"}"#, "it has NaN"),
        (r#"{"area": -Infinity, "rooms": 1, "district": "x"}"#, "it has Infinity"),
        (r#"[{"area": 1, "rooms": 1, "district": "x"}]"#, "one object on each line"),
    ] {
        dir.write("t.jsonl", line);
        dir.fails(1, &format!("{RENT} t.jsonl"), &["row 1", cause]);
    }
}

#[test]
fn kept_cells_stay_text() {
    let dir = Workdir::with_examples();
    let table = "=id,area,rooms,district,rent\n=1+1,1,0,x,-5\n@a,1,0,x,-2+3\n007,1,0,x,\"a,\"\"b\"\"\"\n";
    let expected = "'=id,rent,predicted_rent\n'=1+1,-5,10.0\n'@a,'-2+3,10.0\n007,\"a,\"\"b\"\"\",10.0\n";
    assert_eq!(score(&dir, "t.csv", table), expected);

    dir.write("t.jsonl", r#"{"id": 12345678901234567890123, "tags": [null], "area": 1, "rooms": 0, "district": "x"}"#);
    dir.succeeds(&format!("{RENT} t.jsonl -o out.jsonl"));
    assert_eq!(dir.read("out.jsonl"), b"{\"id\": 12345678901234567890123, \"tags\": [null], \"rent\": 10.0}\n");
}

#[test]
fn a_wide_input_takes_numbered_columns_an_array_or_all_columns() {
    let dir = Workdir::new();
    dir.write_identity("tensor<?x3xi64>");
    let expected = "result0_0,result0_1,result0_2\n7,8,9007199254740993\n";
    for (table, flags) in [
        ("arg0_2,arg0_0,arg0_1\n9007199254740993,7,8\n", ""),
        ("arg0\n\"[7, 8, 9007199254740993]\"\n", ""),
        ("a,b,c\n7,8,9007199254740993\n", ""),
        ("0,1,2\n7,8,9007199254740993\n", ""),
        ("7 8 9007199254740993\n", ""),
        ("a,b,c\n9007199254740993,8,7\n", "--columns c,B,a"),
    ] {
        dir.write("t.csv", table);
        assert_eq!(dir.succeeds(&format!("run model.mlir -i t.csv {flags}")), expected, "{table}");
    }
    dir.write("t.csv", "a,name,b,c\n7,seven,8,9\n");
    assert_eq!(dir.succeeds("run model.mlir -i t.csv"), "name,result0_0,result0_1,result0_2\nseven,7,8,9\n");
    dir.write("t.csv", "id,a,b,c\n1,2,3,4\n");
    dir.fails(1, "run model.mlir -i t.csv", &["no column", "--columns"]);
}

#[test]
fn every_kind_of_batch_axis_gives_each_row_once() {
    let dir = Workdir::new();
    let rows = String::from_iter((0..2500).map(|number| format!("{number}\n")));
    dir.write("t.csv", format!("arg0\n{rows}"));
    for ty in ["?", "?x1", "1x1", "7x1", "*"]
        .map(|shape| format!("tensor<{shape}xi32>"))
        .into_iter()
        .chain(["tensor<i32>".into()])
    {
        dir.write_identity(&ty);
        assert_eq!(dir.succeeds("run model.mlir -i t.csv"), format!("result0\n{rows}"), "{ty}");
    }
    dir.write_identity("tensor<?x1xf32>");
    assert_has(&dir.succeeds("run model.mlir -i arg0=[1,2,3]"), &["float32 [3, 1]"]);
}

#[test]
fn rows_may_differ_in_length_and_other_inputs_stay_the_same() {
    let dir = Workdir::new();
    dir.write(
        "model.mlir",
        "func.func @main(%x: tensor<?x?xi32>, %y: tensor<i32>) { %z = core.mul(%x, %y) return %z : tensor<?x?xi32> }",
    );
    dir.write("t.jsonl", "{\"arg0\": [1, 2]}\n{\"arg0\": [3, 4]}\n{\"arg0\": [5, 6, 7]}\n");
    dir.succeeds("run model.mlir -i t.jsonl -i arg1=10 -o out.jsonl");
    assert_eq!(
        dir.read("out.jsonl"),
        b"{\"result0\": [10, 20]}\n{\"result0\": [30, 40]}\n{\"result0\": [50, 60, 70]}\n"
    );
    dir.fails(1, "run model.mlir -i t.jsonl -i arg1=10 -o out.csv", &["row 3", ".jsonl"]);
}

#[test]
fn each_line_of_a_text_is_a_row() {
    let dir = Workdir::new();
    dir.write_identity("tensor<?x!tf_type.string>");
    dir.write("lines.txt", "one, \"two\"\r\r\n=3\r\n");
    assert_eq!(
        dir.succeeds("run model.mlir -i lines.txt"),
        "arg0,result0\n\"one, \"\"two\"\"\",\"one, \"\"two\"\"\"\n'=3,'=3\n"
    );
}

#[test]
fn a_table_calibrates_and_a_quantised_model_takes_and_gives_real_numbers() {
    let dir = Workdir::new();
    dir.write("model.mlir", "func.func @main(%x: tensor<?x1xf32>) { %y = core.tanh(%x) return %y : tensor<?x1xf32> }");
    let inputs = Vec::from_iter((-20..=20).map(|step| f64::from(step) / 10.0));
    dir.write("t.csv", format!("arg0\n{}", String::from_iter(inputs.iter().map(|x| format!("{x}\n")))));
    dir.succeeds("convert model.mlir -o m.tflite -q int8 --io-type int8 --calibration t.csv");
    let table = dir.succeeds("run m.tflite -i t.csv");
    assert_eq!(table.lines().count(), 1 + inputs.len());
    for (line, x) in table.lines().skip(1).zip(inputs) {
        assert!((line.parse::<f64>().unwrap() - x.tanh()).abs() < 0.02, "{x}: {line}");
    }
}

#[test]
fn a_folder_of_any_images_gets_a_row_and_labels_for_each() {
    let dir = Workdir::with_examples();
    std::fs::create_dir_all(dir.path("photos/old")).unwrap();
    let seven = image::load_from_memory(&dir.read("seven.png")).unwrap().into_rgb8();
    let names = ["a.GIF", "b.webp", "c.png", "old/d.bmp"];
    for (name, format) in
        names.into_iter().zip([ImageFormat::Gif, ImageFormat::WebP, ImageFormat::Png, ImageFormat::Bmp])
    {
        seven.save_with_format(dir.path(&format!("photos/{name}")), format).unwrap();
    }
    dir.write("photos/notes.txt", "");
    let table = dir.succeeds("run digits -i photos --labels examples/digits/labels.txt --top 1");
    let rows = Vec::from_iter(table.lines().map(|line| line.split_once(',').unwrap()));
    assert!(table.starts_with("file,label,score,probabilities_0,"), "{table}");
    assert_eq!(Vec::from_iter(rows[1..].iter().map(|row| row.0)), names);
    assert!(rows[1..].iter().all(|row| row.1 == rows[1].1 && row.1.starts_with("seven,0.99")), "{table}");
    assert_has(&dir.succeeds("convert digits -o m.tflite -q int8 --calibration photos"), &["wrote"]);

    dir.succeeds("run digits -i seven.png -o one.jsonl --labels examples/digits/labels.txt");
    assert!(dir.read("one.jsonl").starts_with(br#"{"file": "seven.png", "label": "seven", "score": 0.9"#));
}

#[test]
fn memory_does_not_grow_with_the_rows() {
    let dir = Workdir::new();
    dir.write_identity("tensor<?xi32>");
    // The table is larger than the limit.
    dir.write("t.csv", format!("note,arg0\n{}", format!("{},1\n", "x".repeat(500)).repeat(50_000)));
    assert_has(&dir.succeeds("run model.mlir -i t.csv -o out.csv --max-memory 16MB"), &["50,000 rows"]);
}
