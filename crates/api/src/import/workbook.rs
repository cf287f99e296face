//! Rows from an xlsx file.

use std::io::{self, Cursor, Read};

use calamine::{DataRef, Reader, SheetVisible, Xlsx};

use super::columns::{Columns, HEADER_WITHIN};
use super::{Fault, MAX_ROWS, Row};

const MAX_UNPACKED_BYTES: u64 = 256 * 1024 * 1024;
const MAX_COLUMNS: u32 = 200;
/// A spreadsheet keeps 15 digits of a number.
const EXACT_BELOW: f64 = 1e15;

type Book<'b> = Xlsx<Cursor<&'b [u8]>>;

/// Of the first visible sheet that has a header.
pub fn rows(bytes: &[u8]) -> Result<Vec<Row>, Fault> {
    check_unpacked_size(bytes)?;
    let mut book = Book::new(Cursor::new(bytes)).map_err(|_| Fault::Workbook)?;
    for sheet in
        book.sheets_metadata().to_vec().iter().filter(|it| it.visible == SheetVisible::Visible)
    {
        let rows = read_sheet(&mut book, &sheet.name)?;
        if rows.iter().take(HEADER_WITHIN).any(|row| Columns::of(&row.cells).is_some()) {
            return Ok(rows);
        }
    }
    Err(Fault::NoHeader)
}

/// By unpacking it, because the sizes that an archive states may be false.
fn check_unpacked_size(bytes: &[u8]) -> Result<(), Fault> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).map_err(|_| Fault::Workbook)?;
    let mut room = MAX_UNPACKED_BYTES;
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(|_| Fault::Workbook)?;
        let size =
            io::copy(&mut part.take(room + 1), &mut io::sink()).map_err(|_| Fault::Workbook)?;
        room = room.checked_sub(size).ok_or(Fault::TooLarge)?;
    }
    Ok(())
}

fn read_sheet(book: &mut Book<'_>, name: &str) -> Result<Vec<Row>, Fault> {
    // A sheet that is only a chart has no cells.
    let Ok(mut reader) = book.worksheet_cells_reader(name) else { return Ok(Vec::new()) };
    let (mut rows, mut cells, mut line, mut room) =
        (Vec::new(), Vec::new(), 0, MAX_UNPACKED_BYTES as usize);
    while let Some(cell) = reader.next_cell().map_err(|_| Fault::Workbook)? {
        let (row, column) = cell.get_position();
        if u64::from(row) + 1 != line {
            rows.extend(Row::new(line, std::mem::take(&mut cells)));
            line = u64::from(row) + 1;
        }
        let text = text(cell.get_value());
        if column < MAX_COLUMNS && !text.is_empty() {
            let gap = (column as usize + 1).saturating_sub(cells.len());
            // Many cells can name one long shared string.
            room =
                room.checked_sub(text.len() + gap * size_of::<String>()).ok_or(Fault::TooLarge)?;
            cells.resize(cells.len() + gap, String::new());
            cells[column as usize] = text;
        }
        if rows.len() > MAX_ROWS + HEADER_WITHIN {
            return Err(Fault::TooLarge);
        }
    }
    rows.extend(Row::new(line, cells));
    Ok(rows)
}

fn text(value: &DataRef<'_>) -> String {
    match value {
        DataRef::String(text) => text.clone(),
        DataRef::SharedString(text) => (*text).to_owned(),
        DataRef::Int(number) => number.to_string(),
        DataRef::Float(number) if number.abs() < EXACT_BELOW => number.to_string(),
        DataRef::Float(number) => format!("{number:E}").replace('E', "E+"),
        DataRef::Bool(value) => value.to_string().to_uppercase(),
        DataRef::DateTime(_) | DataRef::DateTimeIso(_) | DataRef::DurationIso(_) => {
            "#DATE".to_owned()
        }
        DataRef::Error(error) => error.to_string(),
        DataRef::Empty => String::new(),
    }
}
