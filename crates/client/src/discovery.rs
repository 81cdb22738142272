//! Asks a server which kinds it serves.

use futures::future::join_all;
use http::header::ETAG;
use http::{HeaderValue, StatusCode};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroupList, APIResourceList};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::call::Call;
use crate::path::escape;
use crate::{Catalog, Connection, Failure, Kind, Subject, Typed};

const AGGREGATED: &str =
    "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    kind: String,
    items: Option<Vec<Group>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: Named,
    /// The preferred one first.
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    version: String,
    freshness: String,
    resources: Vec<Resource>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Resource {
    resource: String,
    response_kind: Option<ResponseKind>,
    scope: String,
    verbs: Option<Vec<String>>,
    short_names: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseKind {
    kind: String,
}

impl Connection {
    /// The kinds that the server serves. A group that cannot be read just now keeps the kinds that
    /// it has in `earlier`.
    pub async fn discover(&self, earlier: &Catalog) -> Result<Catalog, Failure> {
        let catalog = read_catalog(self, earlier).await?;
        // Every API server has namespaces, so an answer without them says nothing of other kinds.
        match catalog.lacks(Namespace::kind_in("")) {
            true => Err(Failure::garbled()),
            false => Ok(catalog),
        }
    }

    /// Whether the server says that `known` is still what discovery would find, at next to no cost.
    pub async fn still_serves(&self, known: &Catalog) -> bool {
        let Some([core, named]) = &known.etags else {
            return false;
        };
        let is_unchanged = async |path, etag| {
            let answer = self.exchange(&aggregated(path, Some(etag))).await;
            answer.is_ok_and(|answer| answer.status() == StatusCode::NOT_MODIFIED)
        };
        futures::join!(is_unchanged("/api", core), is_unchanged("/apis", named)) == (true, true)
    }
}

fn aggregated<'a>(path: &str, etag: Option<&'a HeaderValue>) -> Call<'a> {
    Call {
        accept: AGGREGATED,
        etag,
        ..Call::get(path, Subject::Server)
    }
}

async fn read_catalog(connection: &Connection, earlier: &Catalog) -> Result<Catalog, Failure> {
    let read = async |path| {
        let answer = connection.exchange(&aggregated(path, None)).await?;
        let Document { kind, items } =
            serde_json::from_slice(answer.body()).map_err(|_| Failure::garbled())?;
        // A server before Kubernetes 1.30 gives another document.
        let groups = items.filter(|_| kind == "APIGroupDiscoveryList");
        // A header shares the connection's buffer, which a clone would keep.
        let tag = answer.headers().get(ETAG);
        let tag = tag.and_then(|tag| HeaderValue::from_bytes(tag.as_bytes()).ok());
        Ok::<_, Failure>((groups, tag))
    };
    let ((core, core_tag), (named, named_tag)) = futures::try_join!(read("/api"), read("/apis"))?;
    let (Some(core), Some(named)) = (core, named) else {
        return one_by_one(connection, earlier).await;
    };
    let mut catalog = Catalog::default();
    catalog.etags = core_tag.zip(named_tag).map(Into::into);
    for group in core.iter().chain(&named) {
        for version in &group.versions {
            let api_version = match group.metadata.name.as_str() {
                "" => version.version.clone(),
                name => format!("{name}/{}", version.version),
            };
            if version.freshness == "Stale" {
                catalog.add_gap(&api_version, earlier);
                continue;
            }
            for resource in &version.resources {
                let Some(response) = resource
                    .response_kind
                    .as_ref()
                    .filter(|kind| !kind.kind.is_empty())
                else {
                    continue;
                };
                let kind = Kind::new(
                    &api_version,
                    &response.kind,
                    &resource.resource,
                    resource.scope == "Namespaced",
                );
                let verbs = resource.verbs.as_deref().unwrap_or_default();
                add(&mut catalog, kind, verbs, resource.short_names.as_deref());
            }
        }
    }
    Ok(catalog)
}

/// For a server without aggregated discovery: one request for each group version.
async fn one_by_one(connection: &Connection, earlier: &Catalog) -> Result<Catalog, Failure> {
    let list: APIGroupList = fetch(connection, "/apis").await?;
    let mut versions = vec![("v1".to_owned(), "/api/v1".to_owned())];
    for mut group in list.groups {
        group
            .versions
            .sort_by_key(|version| Some(version) != group.preferred_version.as_ref());
        versions.extend(group.versions.into_iter().map(|version| {
            (
                version.group_version,
                format!("/apis/{}/{}", escape(&group.name), escape(&version.version)),
            )
        }));
    }
    let lists = versions
        .iter()
        .map(|(_, path)| fetch::<APIResourceList>(connection, path));
    let mut catalog = Catalog::default();
    for ((api_version, _), list) in versions.iter().zip(join_all(lists).await) {
        let Ok(list) = list else {
            catalog.add_gap(api_version, earlier);
            continue;
        };
        for resource in list
            .resources
            .iter()
            .filter(|resource| !resource.name.contains('/'))
        {
            let kind = Kind::new(
                api_version,
                &resource.kind,
                &resource.name,
                resource.namespaced,
            );
            let short_names = resource.short_names.as_deref();
            add(&mut catalog, kind, &resource.verbs, short_names);
        }
    }
    Ok(catalog)
}

fn add(catalog: &mut Catalog, kind: Kind, verbs: &[String], short_names: Option<&[String]>) {
    catalog.add_short_names(&kind, short_names.unwrap_or_default());
    if ["list", "watch", "delete"]
        .iter()
        .all(|needed| verbs.iter().any(|verb| verb == needed))
    {
        catalog.add(kind);
    } else {
        catalog.add_virtual(kind);
    }
}

/// The library's types would take any JSON object for an empty list.
async fn fetch<T: DeserializeOwned + k8s_openapi::Resource>(
    connection: &Connection,
    path: &str,
) -> Result<T, Failure> {
    let call = Call::get(path, Subject::Server);
    let body = connection.exchange(&call).await?.into_body();
    let document = serde_json::from_slice::<Document>(&body).ok();
    let list = document.filter(|it| it.kind == T::KIND);
    let list = list.and_then(|_| serde_json::from_slice(&body).ok());
    list.ok_or_else(Failure::garbled)
}
