use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

/// A mail server that greylists the first mail, knows no mailbox named `nobody`, and takes no client
/// that greets it without a name.
pub struct Smtp {
    pub url: String,
    offered: Arc<Mutex<Vec<String>>>,
}

impl Smtp {
    pub fn start() -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let smtp = Self {
            url: format!("smtp://{}", listener.local_addr().unwrap()),
            offered: Arc::default(),
        };
        let offered = smtp.offered.clone();
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|client| _ = serve(client, &offered))
        });
        smtp
    }

    /// Every mail, the greylisted one too.
    pub fn offered(&self) -> Vec<String> {
        self.offered.lock().unwrap().clone()
    }
}

fn serve(mut client: TcpStream, offered: &Mutex<Vec<String>>) -> std::io::Result<()> {
    let mut lines = BufReader::new(client.try_clone()?).lines().map_while(Result::ok);
    client.write_all(b"220 ready\r\n")?;
    while let Some(command) = lines.next() {
        let answer = match command.get(..4) {
            Some("EHLO" | "HELO") if command.contains('[') => "550 a name is needed",
            Some("RCPT") if command.contains("nobody") => "550 no such mailbox",
            Some("DATA") => {
                client.write_all(b"354 go on\r\n")?;
                let mail: Vec<String> = lines.by_ref().take_while(|line| line != ".").collect();
                let mut offered = offered.lock().unwrap();
                offered.push(mail.join("\n"));
                if offered.len() == 1 { "451 greylisted" } else { "250 queued" }
            }
            Some("QUIT") => "221 bye",
            _ => "250 ok",
        };
        client.write_all(format!("{answer}\r\n").as_bytes())?;
    }
    Ok(())
}
