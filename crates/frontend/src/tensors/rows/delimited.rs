//! CSV files, with any of the usual separators.

use std::io::{Cursor, Read};
use std::path::Path;
use std::rc::Rc;
use std::sync::Once;

use anyhow::{Context, Result, bail, ensure};
use tfmill::{DType, Port};

use super::cells::{CellReader, DecimalMark};
use super::header::{self, Header};
use super::unpadded::Unpadded;
use super::{Kept, KeptValue, Row, Source, TextFile};
use crate::Notify;
use crate::tensors::InputOptions;

/// The header, and a number that shows the decimal mark, are looked for in so many first bytes.
const HEAD_BYTES: u64 = 1 << 18;
/// A record that is read after the file's own. A quote that is never closed swallows it, which gives the quote away.
const LAST_RECORD: &str = "\0end";

pub(super) struct Delimited {
    file: TextFile,
    reader: csv::Reader<Box<dyn Read>>,
    record: csv::ByteRecord,
    header: Header,
    ports: Vec<Port>,
    /// The columns that feed no input.
    kept: Vec<(usize, Rc<str>)>,
    cells: CellReader,
    notify: Notify,
    warned_of_total: Once,
}

impl Delimited {
    pub fn open(path: &Path, ports: &[Port], options: &InputOptions) -> Result<Delimited> {
        let (file, mut text) = TextFile::open(path)?;
        let mut head = Vec::new();
        text.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        let header = header::find(&head, ports, &options.tables.columns);
        ensure!(header.is_ok() || !head.contains(&0), "it is not text\n  help: save it as CSV, in UTF-8");
        let header = header?;
        if let Some(story) = &header.story {
            options.images.note(format!("{}: {story}", path.display()).into());
        }
        let mark = options.tables.decimal.or_else(|| decimal_mark(&head, &header, ports));
        let mut is_used = vec![false; header.names.len()];
        header.positions.iter().flatten().for_each(|&at| is_used[at] = true);
        let unused = header.names.iter().enumerate().filter(|&(at, _)| !is_used[at]);

        let dialect = header::dialect(&head, header.separator);
        let ending = Cursor::new(format!("\r\n{LAST_RECORD}"));
        let whole = Unpadded::new(Cursor::new(head).chain(text).chain(ending), header.separator);
        let mut reader = dialect.from_reader(Box::new(whole) as Box<dyn Read>);
        reader.byte_records().take(header.records).try_for_each(|record| record.map(drop))?;
        Ok(Delimited {
            file,
            reader,
            record: csv::ByteRecord::new(),
            kept: unused.map(|(at, name)| (at, name.as_str().into())).collect(),
            cells: CellReader { mark, prefers_point: header.separator != b';' },
            notify: options.images.notify,
            warned_of_total: Once::new(),
            header,
            ports: ports.into(),
        })
    }

    fn parse(&mut self, number: u64) -> Result<Option<Row>> {
        let names = &self.header.names;
        let text = |cell| str::from_utf8(cell).map(str::trim);
        let texts = self.record.iter().map(text).collect::<Result<Vec<_>, _>>();
        let texts = texts.ok().context("it is not UTF-8 text\n  help: save the table as \"CSV UTF-8\"")?;
        let width = texts.iter().rposition(|text| !text.is_empty()).map_or(0, |last| last + 1);
        // Tables that were joined repeat their header.
        if width == 0 || width > 1 && texts[..width] == names[..] {
            return Ok(None);
        }
        if width > names.len() {
            let help = "put quotes around a cell that holds the separator";
            bail!("it has {width} cells, and the header has {}\n  help: {help}", names.len());
        }
        if ["total", "totals", "grand total", "sum"].iter().any(|word| word.eq_ignore_ascii_case(texts[0])) {
            let warning = format!("row {number} starts with {:?}, and is scored like any other", texts[0]);
            self.warned_of_total.call_once(|| (self.notify)("warning", warning.into()));
        }
        let mut cells = Vec::with_capacity(names.len() - self.kept.len());
        for (port, positions) in self.ports.iter().zip(&self.header.positions) {
            for &at in positions {
                let text = texts.get(at).with_context(|| format!("it ends before column {:?}", names[at]))?;
                let cell = self.cells.read(text, port, positions.len() == 1);
                cells.push(cell.with_context(|| format!("column {:?}", names[at]))?);
            }
        }
        let keep = |(at, name): &(usize, Rc<str>)| Kept {
            name: name.clone(),
            value: KeptValue::Text(texts.get(*at).copied().unwrap_or_default().into()),
        };
        Ok(Some(Row { cells, kept: self.kept.iter().map(keep).collect(), number }))
    }
}

/// Names a line that may not be meant as a row. It is not skipped, as a row's first cell could start so too.
fn explained(record: &csv::ByteRecord, error: anyhow::Error) -> anyhow::Error {
    let line = record.as_slice().trim_ascii_start();
    let kinds = [("```", "a Markdown code fence"), ("# ", "a comment")];
    match kinds.into_iter().find(|(start, _)| line.starts_with(start.as_bytes())) {
        Some((start, kind)) => {
            error.context(format!("it starts with {start:?}, as {kind} does (if it is one, remove the line)"))
        }
        None => error,
    }
}

/// That of the first number which is none under the other mark.
fn decimal_mark(head: &[u8], header: &Header, ports: &[Port]) -> Option<DecimalMark> {
    const MAX_RECORDS: usize = 1000;
    let numeric = ports.iter().zip(&header.positions).filter(|(port, _)| port.dtype != DType::String);
    let positions = Vec::from_iter(numeric.flat_map(|(_, positions)| positions));
    let mut records = Vec::from_iter(header::records(head, header.separator).skip(header.records).take(MAX_RECORDS));
    if head.len() as u64 == HEAD_BYTES {
        // It may be cut off.
        records.pop();
    }
    records.iter().find_map(|record| positions.iter().find_map(|&&at| DecimalMark::shown_by(record.get(at)?)))
}

impl Source for Delimited {
    fn widths(&self) -> Vec<usize> {
        self.header.positions.iter().map(Vec::len).collect()
    }

    fn next_row(&mut self) -> Result<Option<Row>> {
        while self.reader.read_byte_record(&mut self.record)? {
            let bytes = self.record.as_slice();
            let inner_lines = bytes.iter().filter(|&&byte| byte == b'\n').count() as u64;
            let is_last = bytes.ends_with(LAST_RECORD.as_bytes());
            // Empty lines are no records, and carriage returns count as no lines.
            let end = self.reader.position();
            let number = (end.line() - inner_lines - u64::from(!is_last)).max(end.record());
            if is_last {
                ensure!(bytes.trim_ascii_start() == LAST_RECORD.as_bytes(), "row {number}: a quote is never closed");
                continue;
            }
            let row = self.parse(number).map_err(|error| explained(&self.record, error));
            if let Some(row) = row.with_context(|| format!("row {number}"))? {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    fn progress(&self) -> f64 {
        self.file.progress()
    }
}
