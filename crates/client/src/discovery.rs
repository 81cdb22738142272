//! Asks a server which kinds it serves.

use futures::future::join_all;
use http::header::ETAG;
use http::{HeaderValue, StatusCode};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{
    APIGroupList, APIResource, APIResourceList, ObjectMeta,
};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::call::Call;
use crate::failure::decode;
use crate::path::escape;
use crate::{Catalog, Connection, Failure, Subject, Typed};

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
    metadata: ObjectMeta,
    /// The preferred one first.
    versions: Vec<Version>,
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

impl Resource {
    /// As a server without aggregated discovery lists it. `None` if it has no kind.
    fn into_listed(self) -> Option<APIResource> {
        Some(APIResource {
            kind: Some(self.response_kind?.kind).filter(|kind| !kind.is_empty())?,
            name: self.resource,
            namespaced: self.scope == "Namespaced",
            verbs: self.verbs.unwrap_or_default(),
            short_names: self.short_names,
            ..APIResource::default()
        })
    }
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
        let Document { kind, items } = decode(answer.body())?;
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
    for group in core.into_iter().chain(named) {
        for version in group.versions {
            let api_version = match group.metadata.name.as_deref().unwrap_or_default() {
                "" => version.version,
                name => format!("{name}/{}", version.version),
            };
            let resources = version.resources.into_iter();
            match version.freshness.as_str() {
                "Stale" => catalog.add_gap(&api_version, earlier),
                _ => catalog.add_version(&api_version, resources.filter_map(Resource::into_listed)),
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
        (group.versions).sort_by_key(|it| Some(it) != group.preferred_version.as_ref());
        for version in group.versions {
            let path = format!("/apis/{}/{}", escape(&group.name), escape(&version.version));
            versions.push((version.group_version, path));
        }
    }
    let lists = (versions.iter()).map(|(_, path)| fetch::<APIResourceList>(connection, path));
    let mut catalog = Catalog::default();
    for ((api_version, _), list) in versions.iter().zip(join_all(lists).await) {
        let is_no_subresource = |it: &APIResource| !it.name.contains('/');
        match list.map(|list| list.resources.into_iter().filter(is_no_subresource)) {
            Ok(resources) => catalog.add_version(api_version, resources),
            Err(_) => catalog.add_gap(api_version, earlier),
        }
    }
    Ok(catalog)
}

/// The library's types would take any JSON object for an empty list.
async fn fetch<T: DeserializeOwned + k8s_openapi::Resource>(
    connection: &Connection,
    path: &str,
) -> Result<T, Failure> {
    let call = Call::get(path, Subject::Server);
    let body = connection.exchange(&call).await?.into_body();
    match decode::<Document>(&body)?.kind == T::KIND {
        true => decode(&body),
        false => Err(Failure::garbled()),
    }
}
