use stillup_gateway::*;
use stillup_protocol::*;

use crate::rig::Rig;

fn offline() -> Rig {
    let mut rig = Rig::new(Some(Span::secs(1)));
    rig.run(Span::minutes(1));
    rig.cut_link();
    rig
}

fn fault(rig: &Rig) -> Option<FaultCause> {
    rig.summary().fault.map(|fault| fault.cause)
}

#[test]
fn a_full_spool_drops_the_oldest_readings_counts_them_and_keeps_status_changes() {
    let mut rig = Rig::new(Some(Span::millis(200)));
    rig.spool_bytes = MIN_SPOOL_BYTES;
    rig.restart();
    rig.cut_link();
    for _ in 0..40 {
        rig.gateway.observe(rig.up(), "s", Fault::new(FaultCause::BadCrc, "").into());
        rig.run(Span::minutes(1));
        let files = std::fs::read_dir(rig.data_dir()).unwrap();
        assert!(
            files.map(|file| file.unwrap().metadata().unwrap().len()).sum::<u64>()
                <= MIN_SPOOL_BYTES
        );
    }
    rig.gateway.stop(rig.up());
    rig.restart();
    let lost = rig.heal();
    assert!(lost.len() > 5000 && rig.taken.starts_with(&lost));
    let reported = rig.actions.iter().rev().find_map(|(_, action)| match action {
        Action::Publish(Uplink::Report(report)) => Some(report.dropped),
        _ => None,
    });
    assert_eq!(reported, Some(lost.len() as u64));
    let failures =
        rig.stored.values().filter(|(entry, ..)| entry.event == Some(Event::SensorFailed));
    assert_eq!(failures.count(), 40);
    assert!(std::fs::metadata(rig.data_dir().join("spool.db")).unwrap().len() < 32 * 1024);
}

#[test]
fn a_corrupt_spool_is_set_aside_and_reported_and_the_gateway_carries_on() {
    for damaged_from in [0, 4096, 5 * 4096] {
        let mut rig = offline();
        rig.run(Span::minutes(20));
        let file = rig.data_dir().join("spool.db");
        let mut bytes = std::fs::read(&file).unwrap();
        bytes[damaged_from..].fill(0xa5);
        std::fs::write(&file, &bytes).unwrap();
        rig.power_cut(Span::secs(1));
        rig.taken.clear();
        rig.run(Span::minutes(5));
        assert_eq!(rig.heal(), [0; 0]);
        assert_eq!(fault(&rig), Some(FaultCause::Spool));
        let aside = rig.data_dir().join("spool.db.corrupt");
        assert!(std::fs::read(&aside).unwrap() == bytes);
        std::fs::remove_file(aside).unwrap();
        assert_eq!(fault(&rig), None);
    }
}

#[test]
fn without_a_usable_disk_records_wait_in_memory_and_move_to_it_later() {
    let mut rig = offline();
    let blocked = rig.directory.path().join("blocked");
    std::fs::write(&blocked, "a file, where the directory should be").unwrap();
    rig.start_with(Spool::open(&blocked, DEFAULT_SPOOL_BYTES));
    rig.taken.clear();
    rig.run(Span::minutes(10));
    assert_eq!(fault(&rig), Some(FaultCause::Spool));
    assert_eq!(rig.heal(), [0; 0]);

    rig.cut_link();
    rig.run(Span::minutes(10));
    std::fs::remove_file(&blocked).unwrap();
    rig.gateway.stop(rig.up());
    assert_eq!(fault(&rig), None);
    rig.start_with(Spool::open(&blocked, DEFAULT_SPOOL_BYTES));
    assert_eq!(rig.heal(), [0; 0]);
}

#[test]
fn a_spool_that_can_only_be_read_is_replayed_once() {
    let mut rig = offline();
    rig.run(Span::minutes(20));
    rig.gateway.stop(rig.up());
    // SQLite opens a file read-only if its header asks for a newer writer, even for root.
    let file = rig.data_dir().join("spool.db");
    let mut bytes = std::fs::read(&file).unwrap();
    bytes[18] = 3;
    std::fs::write(&file, &bytes).unwrap();
    rig.restart();
    rig.run(Span::minutes(5));
    assert_eq!(rig.heal(), [0; 0]);
    assert_eq!((rig.duplicates, fault(&rig)), (0, Some(FaultCause::Spool)));
    assert!(std::fs::read(&file).unwrap() == bytes);
}

#[test]
fn a_spool_from_a_newer_agent_is_left_untouched() {
    let mut rig = offline();
    let file = rig.data_dir().join("spool.db");
    rusqlite::Connection::open(&file).unwrap().pragma_update(None, "user_version", 99).unwrap();
    let before = std::fs::read(&file).unwrap();
    rig.restart();
    rig.taken.clear();
    rig.run(Span::minutes(5));
    assert_eq!(rig.heal(), [0; 0]);
    assert!(rig.summary().fault.unwrap().detail.contains("newer agent"));
    assert!(std::fs::read(&file).unwrap() == before);
}

#[test]
fn server_time_outlives_a_power_cut() {
    let mut rig = offline();
    rig.run(Span::minutes(5));
    rig.power_cut(Span::hours(1));
    let saved = rig.gateway.server_time(rig.up()).unwrap().0 - crate::rig::EPOCH;
    assert!((300_000..=360_100).contains(&saved), "{saved}");
}

#[test]
fn a_spool_that_could_not_be_opened_is_replayed_once_it_can() {
    let mut rig = offline();
    rig.run(Span::minutes(5));
    rig.gateway.stop(rig.up());
    let holder = rusqlite::Connection::open(rig.data_dir().join("spool.db")).unwrap();
    holder.execute_batch("BEGIN EXCLUSIVE").unwrap();
    rig.restart();
    assert_eq!(fault(&rig), Some(FaultCause::Spool));
    drop(holder);
    assert_eq!((rig.heal(), fault(&rig)), (vec![], None));
}
