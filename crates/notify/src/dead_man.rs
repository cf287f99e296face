//! A URL that is pinged only while all is well, so that its owner notices when we cannot speak.

use serde::Deserialize;
use stillup_protocol::Span;
use stillup_shell::Secret;

use crate::http::{self, Client};

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeadMan {
    url: Secret,
    #[serde(default = "default_interval")]
    every: Span,
}

fn default_interval() -> Span {
    Span::minutes(1)
}

impl DeadMan {
    /// The key at fault, and why.
    pub fn check(&self) -> Result<(), (&'static str, &'static str)> {
        if !http::is_url(self.url.expose()) {
            return Err(("url", "it must be a whole http:// or https:// address"));
        }
        if self.every < Span::secs(1) { Err(("every", "it must be 1s or more")) } else { Ok(()) }
    }

    pub async fn run(self, is_healthy: impl Fn() -> bool) {
        let (client, mut failing) = (Client::default(), false);
        loop {
            // A moment's stall must not cost a whole interval.
            while !is_healthy() {
                tokio::time::sleep(Span::millis(250).duration()).await;
            }
            let (client, url) = (client.clone(), self.url.clone());
            let ping =
                tokio::task::spawn_blocking(move || client.get(url.expose())?.expect_success(&[]));
            let failure = ping.await.ok().and_then(Result::err);
            if !std::mem::replace(&mut failing, failure.is_some())
                && let Some(failure) = failure
            {
                tracing::warn!(
                    "cannot ping the dead man's URL: {}",
                    http::scrub(&failure.to_string(), self.url.expose())
                );
            }
            tokio::time::sleep(self.every.duration()).await;
        }
    }
}
