use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;
use stillup_protocol::*;

fn report() -> Report {
    let values = [("temperature", json!(-10.1))].into_iter().collect();
    let entry = Entry { sensor: Some("soil-1".into()), values: Some(values), ..Entry::default() };
    Report {
        v: FORMAT_VERSION,
        heartbeat: Heartbeat {
            fw: Some("1.4.2".into()),
            rssi: Some(-71),
            period: Some(Span::secs(30)),
            conn: Some(Conn::new("a1")),
        },
        boot: BootId(u64::MAX),
        up: Moment(61_000),
        sensors: vec![SensorEvidence {
            name: "soil-1".into(),
            period: Some(Span::millis(1500)),
            age: Span::secs(1),
            unheard: false,
            fault: Some(Fault::new(FaultCause::NoReply, "")),
        }],
        records: vec![Record { seq: 7, up: Moment(60_000), entry }],
        ..Report::default()
    }
}

fn backlog() -> Backlog {
    let records = (0..50).map(|seq| Record { seq, ..report().records[0].clone() }).collect();
    Backlog { v: FORMAT_VERSION, boot: BootId(1), epoch: 5, uncertain: true, records }
}

#[test]
fn the_report_format_is_fixed() {
    let wire = r#"{"v":1,"fw":"1.4.2","rssi":-71,"period":30,"conn":"a1","boot":"ffffffffffffffff","up":61000,"sensors":[{"name":"soil-1","period":1.5,"age":1000,"fault":{"cause":"no_reply"}}],"records":[{"seq":7,"up":60000,"sensor":"soil-1","values":{"temperature":-10.1}}]}"#;
    assert_eq!(String::from_utf8(to_json(&report())).unwrap(), wire);
    assert_eq!(Report::decode(wire.as_bytes()).unwrap(), report());
}

#[test]
fn a_newer_format_is_refused() {
    let newer = to_json(&Report { v: FORMAT_VERSION + 1, ..report() });
    assert!(matches!(Report::decode(&newer), Err(DecodeError::Version(_))));
}

#[test]
fn a_delayed_report_is_dated_by_its_epoch() {
    let mut report = report();
    let arrived = Timestamp(1_101_000);
    assert_eq!(report.time_of(&report.records[0], arrived), Timestamp(1_100_000));
    report.epoch = Some(1_000_000);
    assert_eq!(report.time_of(&report.records[0], arrived), Timestamp(1_060_000));
}

#[test]
fn a_backlog_is_compressed_and_read_in_both_forms() {
    let plain = to_json(&backlog());
    let packed = backlog().encode();
    assert!(packed.len() * 5 < plain.len());
    assert_eq!(Backlog::decode(&packed).unwrap(), backlog());
    assert_eq!(Backlog::decode(&plain).unwrap(), backlog());
}

#[test]
fn a_backlog_that_inflates_past_the_limit_is_refused() {
    let packed = miniz_oxide::deflate::compress_to_vec_zlib(&vec![b' '; 2 << 20], 6);
    assert!(matches!(Backlog::decode(&packed), Err(DecodeError::Compression)));
}

#[test]
fn one_wrong_heartbeat_field_does_not_cost_the_others() {
    let read = Heartbeat::decode(br#"{"fw":2,"rssi":{},"period":"15","conn":7,"x":[]}"#).unwrap();
    let expected = Heartbeat {
        fw: Some("2".into()),
        rssi: None,
        period: Some(Span::secs(15)),
        conn: Some(Conn::new("7")),
    };
    assert_eq!(read, expected);
    for period in ["0", "0.5", "-3", "86401", "1e999", "\"NaN\""] {
        let payload = format!(r#"{{"period":{period}}}"#);
        assert_eq!(Heartbeat::decode(payload.as_bytes()).unwrap().period, None, "{period}");
    }
    assert_eq!(Heartbeat::decode(br#"["a",1,1,1,1,1]"#), None);
}

#[test]
fn status_words_are_read_in_any_case() {
    let online = Some(Status::Online(Heartbeat::default()));
    for word in ["online", "Online\n", "1", "\"ONLINE\"", r#"{"status":"Online"}"#] {
        assert_eq!(Status::decode(word.as_bytes()), online, "{word}");
    }
    for word in ["offline", "OFFLINE", "0", r#"{"status":"offline","reason":"lost"}"#] {
        assert_eq!(Status::decode(word.as_bytes()), Some(Status::Will(None)), "{word}");
    }
    for word in ["", "maybe", "{}"] {
        assert_eq!(Status::decode(word.as_bytes()), None, "{word}");
    }
    let goodbye = Status::Goodbye(Some(Conn::new("a1")));
    assert_eq!(goodbye.encode(), br#"{"status":"offline","conn":"a1","reason":"shutdown"}"#);
    assert_eq!(Status::decode(&goodbye.encode()), Some(goodbye));
}

#[test]
fn topics_carry_only_valid_ids() {
    let topics = Topics::default();
    assert_eq!(topics.parse("agri/dev/a:1/config/ack"), Ok(("a:1", Channel::ConfigAck)));
    assert_eq!(topics.parse("agri/dev/a/b/heartbeat"), Err(TopicError::Foreign));
    assert_eq!(topics.parse("agri/dev//status"), Err(IdError::Length(0).into()));
    assert_eq!(topics.parse("agri/dev/a b/status"), Err(IdError::Character(' ').into()));
    assert!("a".repeat(64).parse::<DeviceId>().is_ok());
    assert_eq!("a".repeat(65).parse::<DeviceId>(), Err(IdError::Length(65)));
}

#[test]
fn times_are_written_as_users_read_them() {
    assert_eq!(Timestamp(1_753_761_600_000).to_string(), "2025-07-29T04:00:00.000Z");
    assert_eq!("2025-07-29T12:00:00+08:00".parse(), Ok(Timestamp(1_753_761_600_000)));
    for text in ["250ms", "1.5s", "90s", "1m", "15m", "1h 30m"] {
        assert_eq!(text.parse::<Span>().unwrap().to_string(), text);
    }
}

#[test]
fn ranges_hold_exactly_their_numbers() {
    let ranges: SeqRanges = [9, 1, 2, 3, 3, 5, u32::MAX].into_iter().collect();
    assert_eq!(ranges.iter().collect::<Vec<_>>(), [(1, 3), (5, 5), (9, 9), (u32::MAX, u32::MAX)]);
    assert!(!ranges.contains(4));
}

#[test]
fn damaged_messages_are_read_or_refused_without_a_panic() {
    let mut rng = SmallRng::seed_from_u64(1);
    let samples = [to_json(&report()), backlog().encode(), Status::Will(None).encode()];
    let mut refused = 0;
    for round in 0..3000 {
        let mut bytes = samples[round % samples.len()].clone();
        for _ in 0..rng.random_range(1..4) {
            let at = rng.random_range(0..bytes.len());
            bytes[at] = rng.random();
        }
        let read = [
            Status::decode(&bytes).is_some(),
            Report::decode(&bytes).is_ok(),
            Backlog::decode(&bytes).is_ok(),
        ];
        refused += usize::from(read == [false; 3]);
    }
    assert!((2000..3000).contains(&refused), "{refused}");
}

#[test]
fn an_unknown_cause_or_event_does_not_cost_the_report() {
    let wire = br#"{"v":1,"boot":"1","up":0,"fault":{"cause":"low_battery"},"records":[{"seq":1,"up":0,"event":"new"}]}"#;
    let report = Report::decode(wire).unwrap();
    assert_eq!(report.fault, Some(Fault::new(FaultCause::Other, "low_battery")));
    assert_eq!(report.records[0].entry, Entry::default());
}
