/// A topic filter in which a level may be `{id}` or `{name}`. Both match as `+` does, except a
/// level that starts with `$`, which brokers and conventions keep for their own use.
#[derive(Debug, Clone, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct TopicPattern(String);

/// What stood in the place of the placeholders.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Captures<'t> {
    pub id: Option<&'t str>,
    pub names: Vec<&'t str>,
}

impl TopicPattern {
    pub const ID: &str = "{id}";
    pub const NAME: &str = "{name}";

    pub fn has(&self, placeholder: &str) -> bool {
        self.0.contains(placeholder)
    }

    /// What to subscribe to.
    pub fn filter(&self) -> String {
        self.0.replace(Self::ID, "+").replace(Self::NAME, "+")
    }

    pub fn captures<'t>(&self, topic: &'t str) -> Option<Captures<'t>> {
        if topic.starts_with('$') && !self.0.starts_with('$') {
            return None;
        }
        let (mut levels, mut captures) = (topic.split('/'), Captures::default());
        for expected in self.0.split('/') {
            match (expected, levels.next()) {
                ("#", _) => return Some(captures),
                (Self::ID | Self::NAME, Some(level)) if level.starts_with('$') => return None,
                (Self::ID, Some(level)) => captures.id = Some(level),
                (Self::NAME, Some(level)) => captures.names.push(level),
                (expected, Some(level)) if expected == "+" || expected == level => {}
                _ => return None,
            }
        }
        levels.next().is_none().then_some(captures)
    }
}

impl TryFrom<String> for TopicPattern {
    type Error = String;

    fn try_from(pattern: String) -> Result<Self, String> {
        let levels = pattern.strip_suffix("/#").unwrap_or(&pattern).split('/');
        let mut plain = levels.filter(|level| !["+", Self::ID, Self::NAME].contains(level));
        let is_odd = |c: char| "+#{}".contains(c) || c.is_control();
        let why = if pattern.is_empty() || pattern.len() > 1000 {
            "a topic has 1 to 1,000 bytes"
        } else if pattern.trim() != pattern {
            "it starts or ends with a space"
        } else if pattern != "#" && plain.any(|level| level.contains(is_odd)) {
            "{id}, {name} and + must each be a whole level, and # the last"
        } else if pattern.matches(Self::ID).count() > 1 {
            "{id} may stand in it only once"
        } else if pattern.starts_with("$share/") || pattern.starts_with("$queue/") {
            "a shared subscription would hide some of a device's messages"
        } else {
            return Ok(Self(pattern));
        };
        Err(why.to_owned())
    }
}

impl std::fmt::Display for TopicPattern {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_whole_levels() {
        let id = |pattern: &str, topic| TopicPattern(pattern.to_owned()).captures(topic)?.id;
        assert_eq!(id("app/+/device/{id}/up", "app/7/device/a1/up"), Some("a1"));
        assert_eq!(id("z/{id}/#", "z/a/b/c"), Some("a"));
        assert_eq!(id("z/{id}", "z/bridge/state"), None);
        assert_eq!(id("z/{id}/up", "z/a"), None);
        assert_eq!(id("z/{id}/{name}", "z/a/$name"), None);
        assert_eq!(id("+/{id}", "$SYS/brokers"), None);
    }
}
