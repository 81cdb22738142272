//! Kubernetes' Pod Security Standards. The hub holds a template to them before any override runs,
//! and a member that had the namespace already may not know the level.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

use crate::container;
use crate::draft::Draft;
use crate::error::Problem;

const ENFORCE: &str = "pod-security.kubernetes.io/enforce";
const BASELINE_CAPABILITIES: &[&str] = &[
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];
const SAFE_SYSCTLS: &[&str] = &[
    "kernel.shm_rmid_forced",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.ip_unprivileged_port_start",
    "net.ipv4.ping_group_range",
    "net.ipv4.tcp_fin_timeout",
    "net.ipv4.tcp_keepalive_intvl",
    "net.ipv4.tcp_keepalive_probes",
    "net.ipv4.tcp_keepalive_time",
    "net.ipv4.tcp_rmem",
    "net.ipv4.tcp_syncookies",
    "net.ipv4.tcp_wmem",
];
const SELINUX_TYPES: &[&str] = &[
    "",
    "container_t",
    "container_init_t",
    "container_kvm_t",
    "container_engine_t",
];
const CONFINED: &[&str] = &["RuntimeDefault", "Localhost"];
/// The fields of a volume that a restricted pod may have.
const RESTRICTED_VOLUME: &[&str] = &[
    "name",
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
];
const HANDLERS: [&str; 5] = [
    "/livenessProbe",
    "/readinessProbe",
    "/startupProbe",
    "/lifecycle/postStart",
    "/lifecycle/preStop",
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PodSecurity {
    #[default]
    Privileged,
    Baseline,
    Restricted,
}

impl fmt::Display for PodSecurity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Privileged => "privileged",
            Self::Baseline => "baseline",
            Self::Restricted => "restricted",
        })
    }
}

impl PodSecurity {
    /// What a namespace with these labels enforces. Kubernetes reads a bad value as the strictest.
    pub fn of(labels: &BTreeMap<String, String>) -> Self {
        match labels.get(ENFORCE).map(String::as_str) {
            None | Some("privileged") => Self::Privileged,
            Some("baseline") => Self::Baseline,
            Some(_) => Self::Restricted,
        }
    }

    pub(crate) fn broken_rules(self, draft: &mut Draft<'_>) -> Result<Vec<&'static str>, Problem> {
        let is_controller = draft.manifest["apiVersion"] == "v1"
            && draft.manifest["kind"] == "ReplicationController";
        let path = container::pod(draft.manifest).or(is_controller.then_some("/spec/template"));
        let Some(path) = path.filter(|_| self != Self::Privileged) else {
            return Ok(Vec::new());
        };
        draft.close(path)?;
        let pod = Pod(draft.manifest.pointer(path).unwrap_or(&Value::Null));
        let mut rules = pod.baseline().to_vec();
        if self == Self::Restricted {
            rules.extend(pod.restricted());
        }
        let broken = rules.into_iter().filter(|(_, is_broken)| *is_broken);
        Ok(broken.map(|(rule, _)| rule).collect())
    }

    /// `before` is what an earlier [`PodSecurity::broken_rules`] gave.
    pub(crate) fn check(self, before: &[&str], draft: &mut Draft<'_>) -> Result<(), Problem> {
        let mut broken = self.broken_rules(draft)?.into_iter();
        let new = broken.find(|rule| !before.contains(rule));
        new.map_or(Ok(()), |rule| {
            Err(Problem::PodSecurity { rule, level: self })
        })
    }
}

#[derive(Clone, Copy)]
struct Pod<'a>(&'a Value);

impl<'a> Pod<'a> {
    /// Each rule, and whether the pod breaks it.
    fn baseline(self) -> [(&'static str, bool); 12] {
        let spec = &self.0["spec"];
        let has_host = |container: &Value| {
            let handlers = HANDLERS.iter().filter_map(|it| container.pointer(it));
            let mut hosts =
                handlers.flat_map(|it| [&it["httpGet"]["host"], &it["tcpSocket"]["host"]]);
            hosts.any(|host| is_other(host, &[""]))
        };
        let has_host_port =
            |it: &Value| items(&it["ports"]).any(|port| port["hostPort"].as_f64() > Some(0.0));
        let has_selinux = |it: &Value| {
            is_other(&it["type"], SELINUX_TYPES)
                || is_other(&it["user"], &[""])
                || is_other(&it["role"], &[""])
        };
        let mut annotations = self.0["metadata"]["annotations"]
            .as_object()
            .into_iter()
            .flatten();
        let leaves_app_armor = annotations.any(|(key, value)| {
            key.starts_with("container.apparmor.security.beta.kubernetes.io/")
                && is_other(value, &["", "runtime/default"])
                && !value
                    .as_str()
                    .is_some_and(|it| it.starts_with("localhost/"))
        });
        [
            (
                "host namespaces",
                ["hostNetwork", "hostPID", "hostIPC"]
                    .iter()
                    .any(|it| spec[it] == true),
            ),
            (
                "host processes",
                self.any(|it| it["windowsOptions"]["hostProcess"] == true),
            ),
            (
                "privileged containers",
                self.any(|it| it["privileged"] == true),
            ),
            ("capabilities", self.adds_other_than(BASELINE_CAPABILITIES)),
            (
                "hostPath volumes",
                items(&spec["volumes"]).any(|it| !it["hostPath"].is_null()),
            ),
            ("host ports", self.containers().any(has_host_port)),
            ("hosts in probes and hooks", self.containers().any(has_host)),
            (
                "AppArmor",
                leaves_app_armor
                    || self.any(|it| is_other(&it["appArmorProfile"]["type"], CONFINED)),
            ),
            ("SELinux", self.any(|it| has_selinux(&it["seLinuxOptions"]))),
            (
                "/proc mount type",
                self.any(|it| is_other(&it["procMount"], &["Default"])),
            ),
            (
                "seccomp",
                self.any(|it| is_other(&it["seccompProfile"]["type"], CONFINED)),
            ),
            (
                "sysctls",
                items(&spec["securityContext"]["sysctls"])
                    .any(|it| is_other(&it["name"], SAFE_SYSCTLS)),
            ),
        ]
    }

    fn restricted(self) -> [(&'static str, bool); 6] {
        let spec = &self.0["spec"];
        let (pod, is_linux) = (&spec["securityContext"], spec["os"]["name"] != "windows");
        let some_lack =
            |has: &dyn Fn(&Value) -> bool| self.containers().any(|it| !has(&it["securityContext"]));
        let none_sets = |has: &dyn Fn(&Value) -> bool| !has(pod) && some_lack(has);
        let mut sources =
            items(&spec["volumes"]).flat_map(|it| it.as_object().into_iter().flatten());
        let drops_all = |it: &Value| items(&it["capabilities"]["drop"]).any(|it| it == "ALL");
        let keeps_capabilities =
            some_lack(&drops_all) || self.adds_other_than(&["NET_BIND_SERVICE"]);
        [
            (
                "volume types",
                sources.any(|(key, value)| {
                    !value.is_null() && !RESTRICTED_VOLUME.contains(&key.as_str())
                }),
            ),
            (
                "privilege escalation",
                is_linux && some_lack(&|it| it["allowPrivilegeEscalation"] == false),
            ),
            (
                "running as non-root",
                self.any(|it| it["runAsNonRoot"] == false)
                    || none_sets(&|it| it["runAsNonRoot"] == true),
            ),
            (
                "running as a non-root user",
                self.any(|it| it["runAsUser"].as_f64() == Some(0.0)),
            ),
            (
                "a seccomp profile",
                is_linux && none_sets(&|it| it["seccompProfile"]["type"].is_string()),
            ),
            ("dropping all capabilities", is_linux && keeps_capabilities),
        ]
    }

    fn containers(self) -> impl Iterator<Item = &'a Value> {
        let lists = ["initContainers", "containers", "ephemeralContainers"].into_iter();
        lists.flat_map(move |list| items(&self.0["spec"][list]))
    }

    /// Of the security contexts of the pod and its containers.
    fn any(self, holds: impl Fn(&Value) -> bool) -> bool {
        (self.containers().chain([&self.0["spec"]])).any(|it| holds(&it["securityContext"]))
    }

    fn adds_other_than(self, allowed: &[&str]) -> bool {
        self.any(|it| items(&it["capabilities"]["add"]).any(|it| is_other(it, allowed)))
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Whether it is set, and to none of these.
fn is_other(value: &Value, allowed: &[&str]) -> bool {
    value.as_str().is_some_and(|text| !allowed.contains(&text))
}
