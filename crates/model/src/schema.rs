//! What a real server knows about a kind from its code and its schema, as far as the model needs it.

use flotilla_runtime::Kind;

/// Whether Kubernetes itself serves the kind, as opposed to a CustomResourceDefinition.
pub(crate) fn is_built_in(kind: &Kind) -> bool {
    match kind.group().strip_suffix(".k8s.io") {
        Some(prefix) => !prefix.contains('.') || prefix == "rbac.authorization",
        None => !kind.group().contains('.'),
    }
}

/// Whether the objects of a kind have a `metadata.generation`.
pub(crate) fn has_generation(kind: &Kind) -> bool {
    match kind.group() {
        "" => matches!(kind.name(), "Pod" | "PodTemplate" | "ReplicationController"),
        "apps" => kind.name() != "ControllerRevision",
        "autoscaling" | "coordination.k8s.io" | "rbac.authorization.k8s.io" | "storage.k8s.io" => {
            false
        }
        _ => true,
    }
}

/// The plural that Kubernetes' own tools would give a kind.
pub(crate) fn plural(kind: &str) -> String {
    let lower = kind.to_lowercase();
    match lower.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
        _ if lower.ends_with('s') => format!("{lower}es"),
        _ => format!("{lower}s"),
    }
}

/// Where a value is in an object. The items of a list are where the list is.
#[derive(Clone, Copy)]
pub struct Position<'a> {
    /// The name of the enclosing field, and the value's own.
    pub names: [&'a str; 2],
    /// The model reads no custom resource's schema, so outside its metadata, its maps are merged
    /// and its lists are replaced.
    pub is_built_in: bool,
    depth: usize,
}

impl<'a> Position<'a> {
    pub fn root(kind: &Kind) -> Self {
        Self {
            names: ["", ""],
            is_built_in: is_built_in(kind),
            depth: 0,
        }
    }

    pub fn field(self, name: &'a str) -> Self {
        let names = [self.names[1], name];
        Self {
            names,
            is_built_in: self.is_built_in || names == ["", "metadata"],
            depth: self.depth + 1,
        }
    }

    /// The fields that identify an item of the list here. `None` for a list that is replaced whole.
    /// The generated schemas of `k8s-openapi` leave this out.
    pub fn item_key(self) -> Option<&'static [&'static str]> {
        let key: &[&str] = match self.names {
            ["containers" | "initContainers", "ports"] => &["containerPort", "protocol"],
            ["spec", "ports"] => &["port", "protocol"],
            ["status", "conditions"] => &["type"],
            [_, "volumeMounts"] => &["mountPath"],
            [_, "volumeDevices"] => &["devicePath"],
            [_, "hostAliases"] => &["ip"],
            [_, "topologySpreadConstraints"] => &["topologyKey", "whenUnsatisfiable"],
            [_, "ownerReferences"] => &["uid"],
            ["", "secrets" | "webhooks"]
            | [
                "spec",
                "imagePullSecrets" | "resourceClaims" | "schedulingGates" | "variables",
            ]
            | [
                _,
                "containers" | "initContainers" | "env" | "volumes" | "matchConditions",
            ] => &["name"],
            _ => return None,
        };
        self.is_built_in.then_some(key)
    }

    /// What identifies an object, and what the server writes into its metadata, has no owner.
    pub(crate) fn can_be_owned(self) -> bool {
        match (self.depth, self.names) {
            (1, [_, name]) => !matches!(name, "apiVersion" | "kind"),
            (2, ["metadata", name]) => matches!(
                name,
                "labels" | "annotations" | "finalizers" | "ownerReferences"
            ),
            _ => true,
        }
    }

    /// Whether no schema names the field here. Such a map has an owner besides those of its fields.
    pub(crate) fn is_free_form(self) -> bool {
        !self.is_built_in && self.depth > 0
    }

    /// Whether the list here is a set, whose items are identified by their values.
    pub(crate) fn is_set(self) -> bool {
        self.names == ["metadata", "finalizers"]
    }

    /// Whether the map here is owned and replaced as one value.
    pub(crate) fn is_atomic(self) -> bool {
        self.is_built_in
            && matches!(
                self.names,
                ["spec", "selector" | "nodeSelector"] | ["metadata", "ownerReferences"]
            )
    }
}
