use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering};

use flotilla_api::ObjectId;
use serde_json::json;

use super::*;
use crate::conventions::PLAIN;
use crate::{Controller, Feed, Kind, Lane, Memo, Object, Plan, Site, Unknown, View};

fn things() -> Kind {
    Kind::new("example.com/v1", "Thing", "things", false)
}

fn engine(url: &str, controllers: Vec<Arc<dyn Controller>>, metrics: &Arc<Metrics>) -> Engine {
    let hub = Connection::new(Site::Hub, kube::Config::new(url.parse().unwrap())).unwrap();
    let store = Store::new(&PLAIN, controllers, Timestamp::now());
    Engine::new(store, &hub, metrics.clone(), Fence::open())
}

/// The address of a server that gives the same answer to every request.
fn serve(body: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let length = body.len();
    let answer =
        format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}");
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head = BufReader::new(&stream).lines().map_while(Result::ok);
            head.take_while(|line| !line.is_empty()).for_each(drop);
            let _ = stream.write_all(answer.as_bytes());
        }
    });
    url
}

/// Panics in the task of its watch, on the first object that it is shown.
struct Fragile(AtomicBool);

impl Controller for Fragile {
    fn name(&self) -> &'static str {
        "fragile"
    }

    fn sources(&self) -> Vec<Feed> {
        vec![Feed::hub(&things())]
    }

    fn key_for(&self, _: &Feed, _: &Object) -> Option<(ObjectId, Lane)> {
        assert!(self.0.swap(true, Ordering::Relaxed), "a bug");
        None
    }

    fn plan(&self, _: &ObjectId, _: View<'_>, _: &mut Memo) -> Result<Plan, Unknown> {
        Ok(Plan::idle())
    }
}

#[tokio::test]
async fn a_watch_that_panics_is_started_again_and_counted() {
    let items = json!([{"metadata": {"name": "one", "resourceVersion": "1"}}]);
    let list = json!({"metadata": {"resourceVersion": "1"}, "items": items});
    let metrics = Arc::default();
    let fragile = Arc::new(Fragile(AtomicBool::new(false)));
    let engine = engine(&serve(list.to_string()), vec![fragile], &metrics);
    let store = engine.store().clone();
    tokio::spawn(engine.run());
    let loaded = async {
        while !store.caches.is_synced() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), loaded)
        .await
        .unwrap();
    let scraped = metrics.render(&Default::default());
    assert!(scraped.contains("flotilla_panics_total 1\n"), "{scraped}");
}

/// Nothing reads the hub here, so no request is sent.
#[tokio::test(start_paused = true)]
async fn a_member_that_has_left_keeps_no_discovery_task_catalog_or_slot() {
    let engine = engine("http://hub.invalid", Vec::new(), &Arc::default());
    let (store, sites) = (engine.store().clone(), engine.sites().clone());
    let (gone, broken) = (Site::member("gone"), Site::member("broken"));
    sites.leave(&gone);
    sites.set(&broken, Err(Failure::new(Cause::Unauthorized, "no token")));
    assert_eq!(store.caches.discovered(&gone), None);
    tokio::spawn(engine.run());
    for _ in 0..25 {
        store.caches.discovered(&broken);
        tokio::time::sleep(Duration::from_secs(60)).await;
    }
    assert!(sites.subscribe(&gone).borrow().is_none());
    assert_eq!(store.caches.discovered(&gone), None);
    assert!(
        store.caches.discovered(&broken).is_some(),
        "it is still read"
    );
}
