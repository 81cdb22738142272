//! Kubernetes' Pod Security Standards. The hub holds a template to them before any override runs,
//! and a member that had the namespace already may not know the level.

use std::collections::BTreeMap;

use displaydoc::Display;
use serde_json::Value;

use crate::container;
use crate::editor::Editor;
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display)]
pub enum PodSecurity {
    #[default]
    #[displaydoc("privileged")]
    Privileged,
    #[displaydoc("baseline")]
    Baseline,
    #[displaydoc("restricted")]
    Restricted,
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

    pub(crate) fn broken_rules(
        self,
        editor: &mut Editor<'_>,
    ) -> Result<Vec<&'static str>, Problem> {
        let is_controller = editor.manifest["apiVersion"] == "v1"
            && editor.manifest["kind"] == "ReplicationController";
        let path = container::pod(editor.manifest).or(is_controller.then_some("/spec/template"));
        let Some(path) = path.filter(|_| self != Self::Privileged) else {
            return Ok(Vec::new());
        };
        editor.write_back(path)?;
        let pod = Pod(editor.manifest.pointer(path).unwrap_or(&Value::Null));
        let mut broken = Vec::new();
        let rule = &mut |name, is_broken: bool| broken.extend(is_broken.then_some(name));
        pod.check_baseline(rule);
        if self == Self::Restricted {
            pod.check_restricted(rule);
        }
        Ok(broken)
    }

    /// Fails if the pod breaks a rule that is not among those that it broke `before`.
    pub(crate) fn check(self, before: &[&str], editor: &mut Editor<'_>) -> Result<(), Problem> {
        let mut broken = self.broken_rules(editor)?.into_iter();
        let Some(rule) = broken.find(|rule| !before.contains(rule)) else {
            return Ok(());
        };
        let level = self.to_string();
        Err(Problem::PodSecurity { rule, level })
    }
}

#[derive(Clone, Copy)]
struct Pod<'a>(&'a Value);

impl<'a> Pod<'a> {
    /// Calls `rule` with the name of each rule, and whether the pod breaks it.
    fn check_baseline(self, rule: &mut impl FnMut(&'static str, bool)) {
        let spec = &self.0["spec"];
        let namespaces = [&spec["hostNetwork"], &spec["hostPID"], &spec["hostIPC"]];
        rule("host namespaces", namespaces.contains(&&Value::Bool(true)));
        let is_host_process = |it: &Value| it["windowsOptions"]["hostProcess"] == true;
        rule("host processes", self.any(is_host_process));
        let is_privileged = |it: &Value| it["privileged"] == true;
        rule("privileged containers", self.any(is_privileged));
        rule("capabilities", self.adds_other_than(BASELINE_CAPABILITIES));
        let has_host_path = items(&spec["volumes"]).any(|it| !it["hostPath"].is_null());
        rule("hostPath volumes", has_host_path);
        let mut ports = self.containers().flat_map(|it| items(&it["ports"]));
        let is_host_port = |port: &Value| port["hostPort"].as_f64() > Some(0.0);
        rule("host ports", ports.any(is_host_port));
        rule("hosts in probes and hooks", self.containers().any(has_host));
        rule("AppArmor", self.leaves_app_armor());
        rule("SELinux", self.any(|it| has_selinux(&it["seLinuxOptions"])));
        let unmasks_proc = |it: &Value| is_other(&it["procMount"], &["Default"]);
        rule("/proc mount type", self.any(unmasks_proc));
        let leaves_seccomp = |it: &Value| is_other(&it["seccompProfile"]["type"], CONFINED);
        rule("seccomp", self.any(leaves_seccomp));
        let mut sysctls = items(&spec["securityContext"]["sysctls"]).map(|it| &it["name"]);
        rule("sysctls", sysctls.any(|name| is_other(name, SAFE_SYSCTLS)));
    }

    fn check_restricted(self, rule: &mut impl FnMut(&'static str, bool)) {
        let spec = &self.0["spec"];
        let (pod, is_linux) = (&spec["securityContext"], spec["os"]["name"] != "windows");
        let some_lack =
            |has: &dyn Fn(&Value) -> bool| self.containers().any(|it| !has(&it["securityContext"]));
        // A container inherits these from its pod.
        let some_inherit_no = |has: &dyn Fn(&Value) -> bool| !has(pod) && some_lack(has);

        let mut fields = items(&spec["volumes"]).flat_map(entries);
        let is_unsafe = |key: &str| !RESTRICTED_VOLUME.contains(&key);
        let has_unsafe_volume = fields.any(|(key, value)| !value.is_null() && is_unsafe(key));
        rule("volume types", has_unsafe_volume);
        let may_escalate = some_lack(&|it| it["allowPrivilegeEscalation"] == false);
        rule("privilege escalation", is_linux && may_escalate);
        let may_be_root = self.any(|it| it["runAsNonRoot"] == false)
            || some_inherit_no(&|it| it["runAsNonRoot"] == true);
        rule("running as non-root", may_be_root);
        let is_root = self.any(|it| it["runAsUser"].as_f64() == Some(0.0));
        rule("running as a non-root user", is_root);
        let lacks_seccomp = some_inherit_no(&|it| it["seccompProfile"]["type"].is_string());
        rule("a seccomp profile", is_linux && lacks_seccomp);
        let drops_all = |it: &Value| items(&it["capabilities"]["drop"]).any(|it| it == "ALL");
        let keeps_some = some_lack(&drops_all) || self.adds_other_than(&["NET_BIND_SERVICE"]);
        rule("dropping all capabilities", is_linux && keeps_some);
    }

    fn leaves_app_armor(self) -> bool {
        let by_annotation = entries(&self.0["metadata"]["annotations"]).any(|(key, value)| {
            let is_local = |profile: &str| profile.starts_with("localhost/");
            key.starts_with("container.apparmor.security.beta.kubernetes.io/")
                && is_other(value, &["", "runtime/default"])
                && !value.as_str().is_some_and(is_local)
        });
        by_annotation || self.any(|it| is_other(&it["appArmorProfile"]["type"], CONFINED))
    }

    fn containers(self) -> impl Iterator<Item = &'a Value> {
        let lists = ["initContainers", "containers", "ephemeralContainers"].into_iter();
        lists.flat_map(move |list| items(&self.0["spec"][list]))
    }

    /// Whether it holds for the security context of the pod, or of any container.
    fn any(self, holds: impl Fn(&Value) -> bool) -> bool {
        (self.containers().chain([&self.0["spec"]])).any(|it| holds(&it["securityContext"]))
    }

    fn adds_other_than(self, allowed: &[&str]) -> bool {
        self.any(|it| items(&it["capabilities"]["add"]).any(|it| is_other(it, allowed)))
    }
}

fn has_host(container: &Value) -> bool {
    let handlers = HANDLERS.iter().filter_map(|it| container.pointer(it));
    let mut hosts = handlers.flat_map(|it| [&it["httpGet"]["host"], &it["tcpSocket"]["host"]]);
    hosts.any(|host| is_other(host, &[""]))
}

fn has_selinux(options: &Value) -> bool {
    is_other(&options["type"], SELINUX_TYPES)
        || is_other(&options["user"], &[""])
        || is_other(&options["role"], &[""])
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Whether it is set, and to none of these.
fn is_other(value: &Value, allowed: &[&str]) -> bool {
    value.as_str().is_some_and(|text| !allowed.contains(&text))
}
