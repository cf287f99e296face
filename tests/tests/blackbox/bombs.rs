//! Files that are small, and would be huge in memory.

use std::io::{Cursor, Write};

use stillup_tests::*;

/// A workbook whose part `name` is `head`, then `repeated` this many times, then `tail`.
fn workbook(name: &str, [head, repeated, tail]: [&str; 3], times: usize) -> Vec<u8> {
    let relation = |kind, target| {
        format!(
            r#"<Relationships><Relationship Id="r1" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}" Target="{target}"/></Relationships>"#
        )
    };
    let parts = [
        ("_rels/.rels", relation("officeDocument", "xl/workbook.xml")),
        ("xl/_rels/workbook.xml.rels", relation("worksheet", "worksheets/sheet1.xml")),
        ("xl/workbook.xml", r#"<workbook xmlns:r="r"><sheets><sheet name="a" sheetId="1" r:id="r1"/></sheets></workbook>"#.to_owned()),
        (name, [head, &repeated.repeat(times), tail].concat()),
    ];
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, xml) in parts {
        let quick = zip::write::SimpleFileOptions::default().compression_level(Some(1));
        archive.start_file(name, quick).unwrap();
        archive.write_all(xml.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn an_import_that_would_be_huge_in_memory_is_refused() {
    let server = Server::embedded();
    let font = format!(
        r#"<styleSheet><fonts><font><name val="{}"/></font></fonts><cellXfs>"#,
        "x".repeat(100_000)
    );
    let cell = r#"<worksheet><sheetData><row r="1"><c r="A1" t="inlineStr"><is><t>"#;
    let files = [
        workbook("xl/sharedStrings.xml", ["<sst>", "<si/>", "</sst>"], 20_000_000),
        workbook(
            "xl/styles.xml",
            [&font, r#"<xf fontId="0" applyFont="1"/>"#, "</cellXfs></styleSheet>"],
            10_000,
        ),
        workbook(
            "xl/worksheets/sheet1.xml",
            [cell, "x", "</t></is></c></row></sheetData></worksheet>"],
            150_000_000,
        ),
        format!("id\na{}b\n", ",".repeat(30_000_000)).into(),
    ];
    for file in files {
        std::fs::write(server.directory.path().join("list"), file).unwrap();
        run(&mut server.client("devices import list --dry-run")).assert_refused(1, &["split it"]);
        assert!(server.process.peak_mb() < 400, "{} MB", server.process.peak_mb());
    }
}
