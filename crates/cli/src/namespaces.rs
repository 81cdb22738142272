//! `-n` and `-A`, with the namespace of the kubeconfig's context as the default.

use flotilla_runtime::Connection;

/// For a command that acts in one namespace.
#[derive(clap::Args)]
pub(crate) struct Namespace {
    /// The namespace [default: that of the kubeconfig's context]
    #[arg(short, long)]
    namespace: Option<String>,
}

impl Namespace {
    /// What `-n` says, if anything.
    pub(crate) fn given(&self) -> Option<&str> {
        self.namespace.as_deref().filter(|name| !name.is_empty())
    }

    pub(crate) fn or_default(&self, hub: &Connection) -> String {
        self.given()
            .map_or_else(|| hub.client().default_namespace().to_owned(), String::from)
    }
}

/// For a command that can also act in all of them.
#[derive(clap::Args)]
pub(crate) struct Namespaces {
    #[command(flatten)]
    one: Namespace,
    /// Every namespace, whatever -n says
    #[arg(short = 'A', long)]
    all_namespaces: bool,
}

impl Namespaces {
    /// Empty for every namespace.
    pub(crate) fn or_default(&self, hub: &Connection) -> String {
        if self.all_namespaces {
            return String::new();
        }
        self.one.or_default(hub)
    }
}
