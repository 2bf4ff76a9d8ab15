//! Files with a row on each line: plain text, and JSON objects.

use std::fmt;
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, bail};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use tfmill::{Bytes, DType, Port};

use super::cells::{Cell, CellReader, DecimalMark};
use super::{Kept, KeptValue, Row, Source, TextFile, columns};
use crate::tensors::InputOptions;

struct Lines {
    file: TextFile,
    lines: Box<dyn Iterator<Item = io::Result<Vec<u8>>>>,
    number: u64,
}

impl Lines {
    fn open(path: &Path) -> Result<Lines> {
        let (file, text) = TextFile::open(path)?;
        // A carriage return ends a line too, alone or before a line feed.
        let lines = BufReader::new(text).split(b'\n').flat_map(|line| match line {
            Ok(line) => line
                .strip_suffix(b"\r")
                .unwrap_or(&line)
                .split(|&byte| byte == b'\r')
                .map(|part| Ok(part.into()))
                .collect(),
            Err(error) => vec![Err(error)],
        });
        Ok(Lines { file, lines: Box::new(lines), number: 0 })
    }

    /// The next that is not blank.
    fn next_line(&mut self) -> Result<Option<String>> {
        for line in self.lines.by_ref() {
            self.number += 1;
            let line = String::from_utf8(line?).ok();
            let line =
                line.with_context(|| format!("row {} is not UTF-8 text\n  help: save it as UTF-8", self.number))?;
            if !line.trim().is_empty() {
                return Ok(Some(line));
            }
        }
        Ok(None)
    }
}

/// Each line is the text for the only input. It is kept too, as nothing else tells the rows apart.
pub(super) struct TextLines {
    lines: Lines,
    input: Rc<str>,
}

impl TextLines {
    pub fn open(path: &Path, port: &Port) -> Result<TextLines> {
        Ok(TextLines { lines: Lines::open(path)?, input: port.name.as_str().into() })
    }
}

impl Source for TextLines {
    fn widths(&self) -> Vec<usize> {
        vec![1]
    }

    fn next_row(&mut self) -> Result<Option<Row>> {
        Ok(self.lines.next_line()?.map(|line| Row {
            cells: vec![Cell::Text(line.clone().into())],
            kept: vec![Kept { name: self.input.clone(), value: KeptValue::Text(line) }],
            number: self.lines.number,
        }))
    }

    fn progress(&self) -> f64 {
        self.lines.file.progress()
    }
}

type Fields<'a> = Vec<(String, &'a RawValue)>;

/// Reads an object's fields in their order, and leaves their values as text.
struct FieldsVisitor;

impl<'de> Visitor<'de> for FieldsVisitor {
    type Value = Fields<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with the inputs by name")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Fields<'de>, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect()
    }
}

fn fields(line: &str) -> Result<Fields<'_>> {
    let mut deserializer = serde_json::Deserializer::from_str(line);
    let fields = deserializer.deserialize_map(FieldsVisitor).map_err(|error| explained(line, error))?;
    deserializer.end()?;
    Ok(fields)
}

/// Names what Python's `json` commonly writes, for which the parser's own words would not help.
fn explained(line: &str, error: serde_json::Error) -> anyhow::Error {
    if line.trim_start().starts_with('[') {
        return anyhow!("it starts an array, and not an object\n  help: write one object on each line");
    }
    let rest = line.get(error.column().saturating_sub(1)..).unwrap_or_default();
    match ["NaN", "Infinity"].into_iter().find(|&word| rest.starts_with(word)) {
        Some(word) => anyhow!("it has {word}, which JSON does not allow\n  help: fill it in, or remove the row"),
        None => error.into(),
    }
}

pub(super) struct JsonLines {
    lines: Lines,
    /// The line that was read to find the columns.
    first: Option<String>,
    ports: Vec<Port>,
    /// For each input, the keys that feed it.
    keys: Vec<Vec<String>>,
    cells: CellReader,
}

impl JsonLines {
    pub fn open(path: &Path, ports: &[Port], options: &InputOptions) -> Result<JsonLines> {
        let mut lines = Lines::open(path)?;
        let first = lines.next_line()?.context("it is empty")?;
        let names = fields(&first).with_context(|| format!("row {}", lines.number))?.into_iter().map(|(name, _)| name);
        let names = Vec::from_iter(names);
        let chosen = &options.tables.columns;
        let positions = columns::find(&names, ports, chosen)?;
        if columns::by_name(&names, ports, chosen).is_err() {
            options
                .images
                .note(format!("{}: {}", path.display(), columns::story(&names, &ports[0], &positions[0])).into());
        }
        let keys = positions.iter().map(|own| own.iter().map(|&at| names[at].clone()).collect()).collect();
        let cells = CellReader { mark: Some(DecimalMark::Point), prefers_point: true };
        Ok(JsonLines { lines, first: Some(first), ports: ports.into(), keys, cells })
    }

    fn parse(&mut self, line: &str) -> Result<Row> {
        let fields = fields(line)?;
        let mut is_used = vec![false; fields.len()];
        let mut cells = Vec::new();
        let mut next = 0;
        for (port, keys) in self.ports.iter().zip(&self.keys) {
            for key in keys {
                // Rows mostly have their keys in one order.
                let at = (next..fields.len()).chain(0..next).find(|&at| fields[at].0 == *key);
                let at = at.with_context(|| format!("it has no {key:?}"))?;
                is_used[at] = true;
                next = at + 1;
                let cell = cell(&mut self.cells, fields[at].1.get(), port, keys.len() == 1);
                cells.push(cell.with_context(|| format!("{key:?}"))?);
            }
        }
        let unused = fields.into_iter().zip(is_used).filter(|(_, is_used)| !is_used);
        let kept =
            unused.map(|((name, value), _)| Kept { name: name.into(), value: KeptValue::Json(value.to_owned()) });
        Ok(Row { cells, kept: kept.collect(), number: self.lines.number })
    }
}

fn cell(cells: &mut CellReader, json: &str, port: &Port, is_alone: bool) -> Result<Cell> {
    match json.as_bytes()[0] {
        b'n' => bail!("it is null\n  help: fill it in, or remove the row"),
        b'[' if is_alone => Cell::array(json, port),
        b'[' | b'{' => bail!("it is {json:.40}, and not one value"),
        b'"' if port.dtype == DType::String => Ok(Cell::Text(Bytes::from(serde_json::from_str::<String>(json)?))),
        b'"' => cells.read(serde_json::from_str::<String>(json)?.trim(), port, is_alone),
        _ => cells.read(json, port, is_alone),
    }
}

impl Source for JsonLines {
    fn widths(&self) -> Vec<usize> {
        self.keys.iter().map(Vec::len).collect()
    }

    fn next_row(&mut self) -> Result<Option<Row>> {
        let Some(line) = self.first.take().map_or_else(|| self.lines.next_line(), |first| Ok(Some(first)))? else {
            return Ok(None);
        };
        self.parse(&line).map(Some).with_context(|| format!("row {}", self.lines.number))
    }

    fn progress(&self) -> f64 {
        self.lines.file.progress()
    }
}
