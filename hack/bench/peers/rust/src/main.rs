//! The Widget operator on kube-rs. Like the others, it checks its child against a cache.

use std::{collections::BTreeMap, env, sync::Arc, time::Duration};

use futures::{Stream, StreamExt, future::ready};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::runtime::controller::{self, Action};
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::{Controller, WatchStreamExt, watcher};
use kube::{Api, Client, CustomResource, Resource, ResourceExt};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, PartialEq)]
#[kube(group = "example.com", version = "v1", kind = "Widget", namespaced)]
#[kube(status = "Size", schema = "disabled")]
pub struct Size {
    size: i64,
}

struct Context {
    widgets: Api<Widget>,
    config_maps: Api<ConfigMap>,
    children: Store<ConfigMap>,
    namespace: String,
}

async fn reconcile(widget: Arc<Widget>, ctx: Arc<Context>) -> kube::Result<Action> {
    let name = widget.name_any();
    let data = Some(BTreeMap::from([(
        "size".into(),
        widget.spec.size.to_string(),
    )]));
    let owners = Some(Vec::from_iter(widget.controller_owner_ref(&())));
    ctx.children
        .wait_until_ready()
        .await
        .expect("the watch never ends");
    let live = ctx
        .children
        .get(&ObjectRef::new(&name).within(&ctx.namespace));
    if !live.is_some_and(|live| live.data == data && live.metadata.owner_references == owners) {
        let metadata = ObjectMeta {
            name: Some(name.clone()),
            owner_references: owners,
            ..Default::default()
        };
        let child = ConfigMap {
            metadata,
            data,
            ..Default::default()
        };
        let options = PatchParams::apply("widgets").force();
        ctx.config_maps
            .patch(&name, &options, &Patch::Apply(child))
            .await?;
    }
    if widget.status.as_ref() != Some(&widget.spec) {
        let patch = Patch::Merge(json!({"status": widget.spec}));
        ctx.widgets
            .patch_status(&name, &PatchParams::default(), &patch)
            .await?;
    }
    Ok(Action::await_change())
}

/// A cache without `managedFields`, and the changes that fill it.
fn cached<K>(api: Api<K>) -> (Store<K>, impl Stream<Item = watcher::Result<K>> + Send)
where
    K: Resource<DynamicType = ()>
        + Clone
        + std::fmt::Debug
        + DeserializeOwned
        + Send
        + Sync
        + 'static,
{
    let (store, writer) = reflector::store();
    let changes = watcher(api, watcher::Config::default())
        .default_backoff()
        .modify(|each| each.meta_mut().managed_fields = None)
        .reflect(writer)
        .touched_objects();
    (store, changes)
}

#[tokio::main]
async fn main() -> kube::Result<()> {
    let namespace = env::args().nth(1).expect("give a namespace");
    let client = Client::try_default().await?;
    let widgets = Api::namespaced(client.clone(), &namespace);
    let config_maps = Api::namespaced(client, &namespace);
    let (owners, changes) = cached(widgets.clone());
    let (children, changes_of_children) = cached(config_maps.clone());
    let ctx = Arc::new(Context {
        widgets,
        config_maps,
        children,
        namespace,
    });
    Controller::for_stream(changes, owners)
        .owns_stream(changes_of_children)
        .with_config(controller::Config::default().concurrency(4))
        .run(
            reconcile,
            |_, _, _| Action::requeue(Duration::from_secs(1)),
            ctx,
        )
        .for_each(|_| ready(()))
        .await;
    Ok(())
}
