use serde_json::json;

use super::script::*;
use crate::azure::ArmClient;
use crate::model::{Collection, Document, ErrorClass, Kind};

const GROUP: &str = "https://management.example/subscriptions/s/resourceGroups/rg/providers";

fn addresses() -> Collection {
    group().collection(Kind::PublicIp)
}

fn versions(script: &Script) -> Vec<String> {
    script.urls().iter().map(|url| url.split_once("api-version=").unwrap().1.to_owned()).collect()
}

#[tokio::test(start_paused = true)]
async fn each_kind_has_its_url() {
    let script = Script::of([ok(json!({"value": []}))]);
    let (client, instance) = (script.client(), id(Kind::Instance, 3));
    let nic = instance.child("networkInterfaces", "nic");
    for id in [&id(Kind::PublicIp, "é b?#%"), &id(Kind::Vm, "vm"), &instance, &nic] {
        client.get(id).await.unwrap();
    }
    client.list(&instance.collection()).await.unwrap();
    put(&client, instance).await.unwrap();
    let instances = "Microsoft.Compute/virtualMachineScaleSets/set/virtualMachines";
    let expected = [
        format!("{GROUP}/Microsoft.Network/publicIPAddresses/%C3%A9%20b%3F%23%25?api-version=2025-05-01"),
        format!("{GROUP}/Microsoft.Compute/virtualMachines/vm?api-version=2025-04-01"),
        format!("{GROUP}/{instances}/3?api-version=2025-04-01&$expand=instanceView"),
        format!("{GROUP}/{instances}/3/networkInterfaces/nic?api-version=2018-10-01"),
        format!("{GROUP}/{instances}?api-version=2025-04-01&$expand=instanceView"),
        format!("{GROUP}/{instances}/3?api-version=2025-04-01"),
    ];
    assert_eq!(script.urls(), expected);
}

#[tokio::test(start_paused = true)]
async fn a_refused_api_version_is_remembered_for_its_provider() {
    let script = Script::of([refusal(400, "NoRegisteredProviderFound"), ok(json!({}))]);
    let client = script.client();
    client.get(&address()).await.unwrap();
    put(&client, id(Kind::Nic, "nic")).await.unwrap();
    client.get(&id(Kind::Vm, "vm")).await.unwrap();
    assert_eq!(versions(&script), ["2025-05-01", "2024-03-01", "2024-03-01", "2025-04-01"]);
}

#[tokio::test(start_paused = true)]
async fn a_fallback_that_is_refused_too_is_not_remembered() {
    let refused = refusal(400, "InvalidApiVersionParameter");
    let script = Script::of([refused.clone(), refused, ok(json!({}))]);
    let client = script.client();
    client.get(&id(Kind::Vm, "vm")).await.unwrap_err();
    client.get(&id(Kind::Vm, "vm")).await.unwrap();
    assert_eq!(versions(&script), ["2025-04-01", "2024-07-01", "2025-04-01"]);
}

#[tokio::test(start_paused = true)]
async fn only_arms_own_not_found_means_absent() {
    for code in ["ResourceNotFound", "NotFound", "ParentResourceNotFound", "resourcegroupnotfound"] {
        let client = Script::of([refusal(404, code)]).client();
        assert!(client.get(&address()).await.unwrap().is_none(), "{code}");
        assert_eq!(client.list(&addresses()).await.unwrap_err().class(), ErrorClass::Missing);
    }
    let doubtful = [
        raw(404, "<html>Not Found</html>"),
        raw(404, ""),
        refusal(404, "SubscriptionNotFound"),
        refusal(404, "InvalidResourceType"),
        refusal(400, "NotFound"),
        raw(200, "<html>Sign in</html>"),
        raw(200, "null"),
        raw(200, "[[], null]"),
        raw(200, r#"{"cut": "#),
        raw(204, ""),
    ];
    for answer in doubtful {
        let client = Script::of([answer]).client();
        assert_ne!(client.get(&address()).await.unwrap_err().class(), ErrorClass::Missing);
        assert_ne!(client.list(&addresses()).await.unwrap_err().class(), ErrorClass::Missing);
    }
}

#[tokio::test(start_paused = true)]
async fn lists_follow_short_and_empty_pages_and_keep_the_text() {
    let script = Script::of([
        raw(200, r#"{"value": [{"n": 1.50}], "nextLink": "https://MANAGEMENT.example:443/p?$skiptoken=a%2Bb"}"#),
        raw(200, r#"{"nextLink": "https://management.example/p?3", "value": []}"#),
        raw(200, "\u{feff}{\"value\": [{\"z\":2,  \"a\":3}], \"nextLink\": null}"),
    ]);
    let documents = script.client().list(&addresses()).await.unwrap();
    assert_eq!(documents.iter().map(Document::as_str).collect::<Vec<_>>(), [r#"{"n": 1.50}"#, r#"{"z":2,  "a":3}"#]);
    assert_eq!(script.urls()[1], "https://management.example/p?$skiptoken=a%2Bb");
}

#[tokio::test(start_paused = true)]
async fn a_list_with_a_gap_is_an_error() {
    let first = ok(json!({"value": [{}], "nextLink": "https://management.example/2"}));
    for second in [first.clone(), refusal(404, "NotFound"), ok(json!({})), ok(json!({"value": [null]}))] {
        let script = Script::of([first.clone(), second]);
        assert_eq!(script.client().list(&addresses()).await.unwrap_err().class(), ErrorClass::Transient);
        assert_eq!(script.seen().len(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn the_token_follows_no_link_to_another_origin() {
    let links = [
        "https://other.example/2",
        "http://management.example/2",
        "https://management.example:8443/2",
        "https://management.example@other.example/2",
        "https://user@management.example/2",
        "//other.example/2",
    ];
    for link in links {
        let script = Script::of([ok(json!({"value": [], "nextLink": link}))]);
        assert!(script.client().list(&addresses()).await.unwrap_err().message().contains("outside"), "{link}");
        assert_eq!(script.seen().len(), 1);

        let accepted = raw(202, "").with("azure-asyncoperation", link).with("location", link);
        let script = Script::of([accepted, state("Succeeded")]);
        put(&script.client(), address()).await.unwrap();
        assert_eq!(script.urls()[1], script.urls()[0]);
    }
}

#[tokio::test(start_paused = true)]
async fn reads_are_retried_twice_and_only_where_it_may_help() {
    let script = Script::of([broken(), refusal(503, "ServiceUnavailable"), ok(json!({}))]);
    assert!(script.client().get(&address()).await.unwrap().is_some());
    assert!(matches!(script.milliseconds()[..], [0, 75..=101, 375..=502]), "{:?}", script.milliseconds());

    let cases = [
        (broken(), 3),
        (ok(json!({})).after(3_600_000), 3),
        (refusal(403, "AuthorizationFailed"), 1),
        (refusal(503, "ServiceUnavailable").with("retry-after", 60), 1),
    ];
    for (answer, requests) in cases {
        let script = Script::of([answer]);
        script.client().get(&address()).await.unwrap_err();
        assert_eq!(script.seen().len(), requests);
    }
}

#[tokio::test(start_paused = true)]
async fn zones_are_those_of_virtual_machines_in_the_region() {
    let script = Script::of([ok(json!({"resourceTypes": [
        {"resourceType": "disks", "zoneMappings": [{"location": "West US", "zones": ["9"]}]},
        {"resourceType": "operations", "zoneMappings": null},
        {"resourceType": "virtualMachines", "zoneMappings": [
            {"location": "East US", "zones": ["3", "1", "2"]},
            {"location": "East US 2", "zones": ["4"]},
        ]},
    ]}))]);
    let client = script.client();
    assert_eq!(client.zones("s", "eastUS").await.unwrap(), ["1", "2", "3"]);
    assert!(client.zones("s", "westus").await.unwrap().is_empty());
    assert!(script.urls()[0].ends_with("/subscriptions/s/providers/Microsoft.Compute?api-version=2021-04-01"));
    Script::of([ok(json!({"resourceTypes": []}))]).client().zones("s", "eastus").await.unwrap_err();
}
