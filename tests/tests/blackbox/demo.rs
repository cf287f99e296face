use stillup_tests::*;

#[test]
fn the_demo_shows_a_probe_and_a_gateway_fail_and_recover_and_leaves_nothing_behind() {
    let directory = tempfile::tempdir().unwrap();
    // Whether we get these or another program has them, the demo must find others.
    let _usual_ports = [8080, 1883].map(|port| std::net::TcpListener::bind(("127.0.0.1", port)));
    let mut demo = Process::spawn(
        program("stillup").arg("demo").env("TMPDIR", directory.path()).current_dir(&directory),
    );
    let story = [
        ["house-1.soil-2", "OFFLINE TIMEOUT:"],
        ["house-1.soil-2", "ONLINE confirmed"],
        ["house-2", "loses power"],
        ["house-2.soil-1", "OFFLINE GATEWAY:"],
        ["house-2", "ONLINE confirmed"],
        ["house-2.soil-1", "ONLINE back"],
    ];
    let mut read = 0;
    for line in story.map(|words| words.join(" ")) {
        read += eventually(&line, || {
            demo.stdout().split_whitespace().collect::<Vec<_>>().join(" ")[read..].find(&line)
        });
    }
    assert_eq!(demo.stop(Signal::INT), Some(0));
    assert_eq!(std::fs::read_dir(directory.path()).unwrap().count(), 0);
}
