//! Every sentence of a message, in each language. `{}` stands for a value.

use stillup_presence::Reason;
use stillup_presence::incidents::{Ending, Kind, Notice, NoticeKind};
use stillup_protocol::{FaultCause, Span};

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
pub enum Language {
    #[serde(rename = "en")]
    English,
    #[serde(rename = "zh", alias = "zh-CN", alias = "zh-cn", alias = "zh-Hans")]
    Chinese,
}

pub struct Words {
    pub sample: &'static str,
    pub digest: &'static str,
    pub more: &'static str,
    pub place: &'static str,
    pub reason: &'static str,
    pub fault: &'static str,
    pub last_heard: &'static str,
    pub detection: &'static str,
    pub expected_within: &'static str,
    pub since: &'static str,
    pub down_for: &'static str,
    pub lasted: &'static str,
    pub sensors: &'static str,
    pub devices: &'static str,
    pub outages: &'static str,
    pub deaf: &'static str,
    pub fleet: &'static str,
    pub unreadable: &'static str,
    pub disk: &'static str,
    pub source: &'static str,
    pub dissolved: &'static str,
    units: [&'static str; 4],
}

const ENGLISH: Words = Words {
    sample: "Test message: nothing is wrong",
    digest: "{} notices",
    more: "and {} more",
    place: "Place: {}",
    reason: "Reason: {}",
    fault: "Fault: {}",
    last_heard: "Last heard: {}",
    detection: "Expected detection time: {}",
    expected_within: "Expected within {} of being registered",
    since: "Since: {}",
    down_for: "Down for: {}",
    lasted: "Lasted: {}",
    sensors: "{} sensors behind it",
    devices: "{} devices",
    outages: "{} outages",
    deaf: "A device that dies now is not noticed until this ends. Check the broker and /readyz.",
    fleet: "Most of the fleet fell silent at once; suspect the broker or its network.",
    unreadable: "The gateway is alive, but its reports cannot be read, so its sensors are not watched.",
    source: "The broker refuses the subscription to {}, so the devices there are not watched. Allow it in the broker's access rules, or remove the source.",
    disk: "Old readings are deleted early, or new ones refused. Devices are still watched. Free some disk space, shorten retention.readings, or raise any readings.max_size.",
    dissolved: "What is still offline is alerted on its own.",
    units: ["d", "h", "min", "s"],
};

const CHINESE: Words = Words {
    sample: "测试消息：一切正常",
    digest: "{} 条通知",
    more: "另有 {} 个",
    place: "位置：{}",
    reason: "原因：{}",
    fault: "故障：{}",
    last_heard: "最后通信：{}",
    detection: "预计检测时间：{}",
    expected_within: "应在注册后 {} 内上线",
    since: "开始时间：{}",
    down_for: "离线时长：{}",
    lasted: "持续时长：{}",
    sensors: "下挂 {} 个传感器",
    devices: "{} 台设备",
    outages: "离线 {} 次",
    deaf: "在此期间无法发现设备离线，请检查消息服务器和 /readyz。",
    fleet: "大部分设备同时失联，请检查消息服务器及其网络。",
    unreadable: "网关在线，但其上报无法解析，因此无法监测其传感器。",
    source: "消息服务器拒绝订阅 {}，相关设备未被监测。请在访问规则中允许该订阅，或删除该数据源。",
    disk: "旧读数将被提前删除，或新读数被拒收；设备监测不受影响。请释放磁盘空间、缩短 retention.readings，或调大 readings.max_size。",
    dissolved: "仍然离线的设备将单独告警。",
    units: ["天", "小时", "分钟", "秒"],
};

impl Language {
    pub(crate) fn words(self) -> &'static Words {
        self.choose(&ENGLISH, &CHINESE)
    }

    pub fn choose<T>(self, english: T, chinese: T) -> T {
        if self == Self::English { english } else { chinese }
    }

    /// With the punctuation that leads to what it is about.
    pub(crate) fn headline(self, notice: &Notice) -> &'static str {
        let ending = notice.incident.closed.map(|(_, ending)| ending);
        let (english, chinese) = match (notice.incident.kind, notice.kind, ending) {
            (.., Some(Ending::Removed)) => ("Removed: ", "已删除："),
            (.., Some(_)) if notice.incident.flapping => ("Settled: ", "已稳定："),
            _ if notice.incident.flapping => ("Unstable: ", "连接不稳定："),
            (Kind::Outage, _, Some(_)) => ("Back online: ", "已恢复："),
            (Kind::Outage, NoticeKind::Reminder, _) => ("Still OFFLINE: ", "仍然离线："),
            (Kind::Outage, ..) => ("OFFLINE: ", "离线："),
            (Kind::Bus, _, Some(_)) => ("Bus back: ", "总线已恢复："),
            (Kind::Bus, NoticeKind::Opened, _) => ("Bus OFFLINE: ", "总线离线："),
            (Kind::Bus, ..) => ("Bus still OFFLINE: ", "总线仍然离线："),
            (Kind::Region, _, Some(_)) => ("Region back: ", "区域已恢复："),
            (Kind::Region, NoticeKind::Opened, _) => ("Region OFFLINE: ", "区域离线："),
            (Kind::Region, ..) => ("Region still OFFLINE: ", "区域仍然离线："),
            (Kind::Unstable, _, Some(_)) => ("Settled: ", "已稳定："),
            (Kind::Unstable, ..) => ("Unstable: ", "连接不稳定："),
            (Kind::NeverHeard, _, Some(_)) => ("Heard at last: ", "首次上线："),
            (Kind::NeverHeard, ..) => ("Never heard: ", "从未上线："),
            (Kind::Fleet, _, Some(_)) => ("Fleet back: ", "设备已大面积恢复："),
            (Kind::Fleet, NoticeKind::Opened, _) => ("Fleet OFFLINE: ", "设备大面积离线："),
            (Kind::Fleet, ..) => ("Fleet still OFFLINE: ", "设备仍大面积离线："),
            (Kind::Unreadable, _, Some(_)) => ("Understood again: ", "上报已可解析："),
            (Kind::Unreadable, ..) => ("Cannot read: ", "上报无法解析："),
            (Kind::Disk, _, Some(_)) => ("Room again: ", "存储空间已恢复："),
            (Kind::Disk, ..) => ("Out of room: ", "存储空间不足："),
            (Kind::Source, _, Some(_)) => ("No source refused: ", "数据源不再被拒绝："),
            (Kind::Source, ..) => ("Source refused: ", "数据源被拒绝："),
            (Kind::Deaf, _, Some(_)) => ("Watching again: ", "监测已恢复："),
            (Kind::Deaf, ..) => ("Not watching: ", "监测中断："),
        };
        self.choose(english, chinese)
    }

    pub fn reason(self, reason: Reason) -> &'static str {
        let (english, chinese) = match reason {
            Reason::Timeout => ("no sign of life", "心跳超时"),
            Reason::Lwt => ("its connection was lost", "连接中断"),
            Reason::Shutdown => ("it shut down", "正常关机"),
            Reason::Gateway => ("its gateway is offline", "网关离线"),
            Reason::Manual => ("an operator marked it", "人工标记"),
        };
        self.choose(english, chinese)
    }

    pub fn fault(self, fault: FaultCause) -> &'static str {
        let (english, chinese) = match fault {
            FaultCause::NoReply => ("no reply", "无应答"),
            FaultCause::BadCrc => ("garbled replies", "校验错误"),
            FaultCause::Exception => ("it refuses requests", "异常应答"),
            FaultCause::BusGone => ("its bus is gone", "总线断开"),
            FaultCause::Implausible => ("implausible values", "数值异常"),
            FaultCause::Removed => {
                ("removed from its gateway's configuration", "已从网关配置中移除")
            }
            FaultCause::Spool => ("it cannot write its spool", "无法写入本地缓存"),
            FaultCause::UnreadableReport => ("its reports cannot be read", "上报无法解析"),
            FaultCause::Other => ("other", "其他"),
        };
        self.choose(english, chinese)
    }

    /// In its two largest units.
    pub fn duration(self, span: Span) -> String {
        let secs = (span.0.max(0) + 500) / 1000;
        let counts = [secs / 86_400, secs / 3600 % 24, secs / 60 % 60, secs % 60];
        let first = counts.iter().position(|count| *count > 0).unwrap_or(3);
        let parts = (first..4).take(2).filter(|unit| *unit == first || counts[*unit] > 0);
        parts
            .map(|unit| format!("{} {}", counts[unit], self.words().units[unit]))
            .collect::<Vec<_>>()
            .join(" ")
    }
}
