//! Settings on their way from a leader's Lease to a command.

use clap::Parser;
use serde_json::json;

use super::assert_says;
use crate::cluster::{Notice, Published};
use crate::commands::directory::{SessionFlags, pick, troubles};
use crate::commands::given::Given;
use crate::commands::plan::Classes;
use crate::config::{CloudConfig, CommonFlags, Credential, Login};
use crate::simulator::service;

#[derive(Parser)]
struct Leader {
    #[command(flatten)]
    given: Given,
    #[command(flatten)]
    flags: CommonFlags,
}

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    flags: SessionFlags,
}

fn command(words: &[&str]) -> SessionFlags {
    Command::parse_from(["status"].iter().chain(words)).flags
}

fn leader(words: &[&str]) -> (CloudConfig, Published) {
    let Leader { given, flags } = Leader::parse_from(["azlb", "--kubeconfig=/leader"].iter().chain(words));
    let file = json!({
        "subscriptionId": "s", "location": "eastus", "ResourceGroup": "rg", "vnetName": "vnet", "subnetName": "nodes",
        "securityGroupName": "nsg", "tagsMap": {"team": "a"}, "tenantId": "t", "aadClientId": "c",
        "aadClientSecret": "hush", "aadClientCertPassword": "hush", "somebodysPassword": "hush",
    });
    let config = CloudConfig::parse(file.to_string().as_bytes(), "file", &flags, Login::Configured, &|_| None).unwrap();
    let notice = Notice { flags: given.to_publish(), cloud_config: Some(config.public.clone()), ..Notice::default() };
    let leader = Some("pod".to_owned());
    (config, Published { namespace: "azlb".into(), name: "azlb".into(), leader, notice, ..Published::default() })
}

#[tokio::test]
async fn a_command_gets_the_leaders_settings_and_its_own_flags_win() {
    let flags = ["--cluster-name", "prod", "--load-balancer-class=azlb/standard", "--drain-cordoned-nodes"];
    let (config, published) = leader(&flags);
    let said = json!(published.notice).to_string();
    assert!(!said.contains("hush") && !said.contains("/leader"), "{said}");
    assert_eq!(command(&[]).config(Some(&published)).await.unwrap().settings, config.settings);

    let own = command(&["--cluster-name=kubernetes", "--load-balancer-class=", "--drain-cordoned-nodes=false"]);
    assert_eq!(own.config(Some(&published)).await.unwrap().settings, leader(&[]).0.settings);
}

#[tokio::test]
async fn a_lease_chooses_neither_a_commands_files_nor_where_its_token_goes() {
    let (_, mut published) = leader(&[]);
    published.notice.flags.push("--cloud-config=absent.json".to_owned());
    let config = published.notice.cloud_config.as_mut().unwrap();
    (config["aadClientId"], config["aadClientCertPath"]) = (json!("c"), json!("key.pem"));
    let credential = command(&[]).config(Some(&published)).await.unwrap().connection.credential;
    assert!(!matches!(credential, Credential::Certificate { .. }));

    published.notice.cloud_config.as_mut().unwrap()["resourceManagerEndpoint"] = json!("https://arm.example");
    let error = command(&[]).config(Some(&published)).await.unwrap_err();
    assert_says(&error.to_string(), &["arm.example", "--controller=azlb/azlb"]);
    assert!(command(&["--controller=azlb/azlb"]).config(Some(&published)).await.is_ok());
}

#[test]
fn of_several_controllers_the_one_that_is_meant_is_picked_or_none() {
    let [plain, classed] = [&[][..], &["--load-balancer-class=azlb/standard"]].map(|flags| leader(flags).1);
    let gone = Published { leader: None, ..classed.clone() };
    let all = [gone.clone(), plain.clone(), classed.clone()];
    assert_eq!(pick(&all, |class| class.is_none()).unwrap(), Some(&plain));
    assert_eq!(pick(&all, |class| class.is_some()).unwrap(), Some(&classed));
    assert_eq!(pick(&all[2..], |class| class.is_none()).unwrap(), Some(&classed));
    assert!(pick(&[classed.clone(), classed.clone()], |_| true).is_err());

    assert!(troubles(&classed).is_empty());
    assert_says(&troubles(&Published { is_paused: true, ..gone }).join(" "), &["No replica has led", "azlb/paused-"]);
}

#[test]
fn a_plan_never_passes_over_a_service_that_may_be_azlbs() {
    let of = |class: Option<&str>| service("web", json!({"spec": {"loadBalancerClass": class}}));
    let (standard, other) = (Some("azlb/standard"), Some("example.com/lb"));
    for (planned, is_certain, classes, passes) in [
        (None, false, &[None][..], true),
        (None, false, &[None, other], false),
        (None, true, &[None, standard], false),
        (standard, true, &[standard, None, other], true),
        (standard, true, &[standard, Some("azbl/standard")], false),
        (standard, true, &[None], false),
    ] {
        let manifests: Vec<_> = classes.iter().copied().map(of).collect();
        let verdict = Classes { planned, is_certain, served: Vec::new() }.judge_manifests(&manifests);
        assert_eq!(verdict.is_ok(), passes, "{planned:?} {classes:?}: {verdict:?}");
    }
    let cluster =
        |is_certain, class| Classes { planned: None, is_certain, served: Vec::new() }.judge_cluster(&[of(class)]);
    assert!(cluster(false, standard).is_err() && cluster(true, standard).is_ok() && cluster(false, other).is_ok());
}

#[test]
fn a_manifest_that_ends_a_service_of_another_azlb_is_not_skipped() {
    let made = |name, spec| crate::simulator::service(name, serde_json::json!({ "spec": spec }));
    let live = [made("web", serde_json::json!({"loadBalancerClass": "azlb/standard"}))];
    let judge = |planned, name| {
        let classes = Classes { planned, is_certain: true, served: vec![None, Some("azlb/standard")] };
        classes.judge_replaced(&[made(name, serde_json::json!({"type": "ClusterIP"}))], &live)
    };
    assert!(judge(None, "web").unwrap_err().contains("--load-balancer-class=azlb/standard"));
    assert_eq!((judge(None, "other"), judge(Some("azlb/standard"), "web")), (Ok(()), Ok(())));
}
