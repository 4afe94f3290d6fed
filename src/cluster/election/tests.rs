use std::collections::HashMap;
use std::future::pending;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use async_trait::async_trait;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::lock::{PREVIOUS_HOLDER, UPSTREAM_SECONDS};
use super::*;

const LEADER: &str = "azlb";
const TIMING: Timing = Timing {
    lease_duration: Duration::from_secs(15),
    renew_deadline: Duration::from_secs(10),
    retry_period: Duration::from_secs(2),
};

async fn wait(seconds: u64) {
    sleep(Duration::from_secs(seconds) + Duration::from_millis(1)).await;
}

fn leader_lease() -> LeaseName {
    LeaseName { namespace: "kube-system".to_owned(), name: LEADER.to_owned() }
}

/// The API server's Leases, and how many replicas are at work.
#[derive(Clone, Default)]
struct World {
    leases: Arc<Mutex<HashMap<String, Lease>>>,
    working: Arc<AtomicUsize>,
}

/// One replica's way to the API server.
#[derive(Default)]
struct Link {
    world: World,
    fault: Mutex<Option<LeaseError>>,
}

struct Working(Arc<AtomicUsize>);

impl Drop for Working {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

impl World {
    fn lease(&self, name: &str) -> Option<Lease> {
        self.leases.lock().unwrap().get(name).cloned()
    }

    fn holder(&self, name: &str) -> String {
        self.lease(name).unwrap().spec.unwrap().holder_identity.unwrap()
    }

    fn edit(&self, name: &str, edit: impl FnOnce(&mut Lease)) {
        let mut leases = self.leases.lock().unwrap();
        let lease = leases.entry(name.to_owned()).or_default();
        let version = lease.resource_version().unwrap_or_default() + "+";
        edit(lease);
        lease.metadata.resource_version = Some(version);
    }

    fn annotate(&self, value: &str) {
        self.edit(LEADER, |lease| drop(lease.annotations_mut().insert("azlb/paused".to_owned(), value.to_owned())));
    }

    fn give(&self, name: &str, holder: &str, seconds: i32, age: u64) {
        self.edit(name, |lease| {
            lease.spec = Some(LeaseSpec {
                holder_identity: Some(holder.to_owned()),
                lease_duration_seconds: Some(seconds),
                renew_time: Some(MicroTime(Timestamp::now() - Duration::from_secs(age))),
                ..LeaseSpec::default()
            });
        });
    }

    fn link(&self) -> Arc<Link> {
        Arc::new(Link { world: self.clone(), ..Link::default() })
    }

    fn election(&self, fenced: bool, pause: Pause) -> Election {
        Election::new(self.link(), leader_lease(), TIMING, fenced, pause)
    }

    fn replica(&self, fenced: bool) -> (Arc<Link>, JoinHandle<()>) {
        let (world, link) = (self.clone(), self.link());
        let mut election = Election::new(link.clone(), leader_lease(), TIMING, fenced, Pause::default());
        (link, tokio::spawn(async move { while election.lead(world.work()).await.is_none() {} }))
    }

    async fn work(&self) {
        self.working.fetch_add(1, SeqCst);
        let _working = Working(self.working.clone());
        pending().await
    }

    fn working(&self) -> usize {
        self.working.load(SeqCst)
    }
}

impl Link {
    fn fail(&self, fault: Option<LeaseError>) {
        *self.fault.lock().unwrap() = fault;
    }

    async fn reach(&self) -> Result<(), LeaseError> {
        let fault = self.fault.lock().unwrap().clone();
        match fault {
            Some(LeaseError::NoReply) => pending().await,
            fault => fault.map_or(Ok(()), Err),
        }
    }
}

#[async_trait]
impl Leases for Link {
    async fn get(&self, name: &LeaseName) -> Result<Option<Lease>, LeaseError> {
        self.reach().await?;
        Ok(self.world.lease(&name.name))
    }

    async fn put(&self, name: &LeaseName, lease: &Lease) -> Result<(), LeaseError> {
        // Lets another replica's write land between the read and this one.
        tokio::task::yield_now().await;
        self.reach().await?;
        if self.world.lease(&name.name).and_then(|stored| stored.resource_version()) != lease.resource_version() {
            return Err(LeaseError::Conflict);
        }
        self.world.edit(&name.name, |stored| *stored = lease.clone());
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn one_of_several_replicas_leads() {
    let world = World::default();
    let _replicas = [world.replica(true), world.replica(true), world.replica(true)];
    for _ in 0..100 {
        wait(1).await;
        assert_eq!(world.working(), 1);
    }
    assert_eq!(world.holder(FENCE_NAME), world.holder(LEADER));
}

#[tokio::test(start_paused = true)]
async fn a_leader_whose_requests_hang_stops_before_its_successor_starts() {
    let world = World::default();
    let (link, _leader) = world.replica(true);
    wait(1).await;
    let _standby = world.replica(true);
    link.fail(Some(LeaseError::NoReply));
    wait(9).await;
    assert_eq!(world.working(), 0, "the renew deadline has passed");
    wait(5).await;
    assert_eq!(world.working(), 0, "the Lease has not expired");
    wait(2).await;
    assert_eq!(world.working(), 1, "the predecessor's fence holds nobody up");
}

#[tokio::test(start_paused = true)]
async fn one_lost_request_does_not_end_a_term() {
    let world = World::default();
    let (link, _leader) = world.replica(true);
    wait(1).await;
    link.fail(Some(LeaseError::NoReply));
    wait(2).await;
    link.fail(None);
    for _ in 0..20 {
        wait(1).await;
        assert_eq!(world.working(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_is_displaced_stops_and_frees_the_fence() {
    let world = World::default();
    let _leader = world.replica(true);
    wait(1).await;
    // Its time is an hour off, which must not make it look expired.
    world.give(LEADER, "other", 15, 3600);
    wait(10).await;
    assert_eq!((world.working(), world.holder(FENCE_NAME)), (0, String::new()));
    wait(10).await;
    assert_eq!(world.working(), 1);
}

#[tokio::test(start_paused = true)]
async fn deleting_the_lease_makes_no_second_leader() {
    let world = World::default();
    let _leader = world.replica(false);
    wait(1).await;
    let _standby = world.replica(false);
    wait(1).await;
    world.leases.lock().unwrap().clear();
    for _ in 0..20 {
        wait(1).await;
        assert!(world.working() <= 1);
    }
    assert_eq!((world.working(), world.lease(FENCE_NAME)), (1, None));
}

#[tokio::test(start_paused = true)]
async fn upstreams_hold_on_the_fence_is_honoured_until_it_expires() {
    let world = World::default();
    world.give(FENCE_NAME, "cloud-controller-manager", UPSTREAM_SECONDS, 800);
    let _leader = world.replica(true);
    wait(60).await;
    assert_eq!(world.working(), 0);
    world.give(FENCE_NAME, "cloud-controller-manager", UPSTREAM_SECONDS, 901);
    wait(2).await;
    assert_eq!(world.working(), 1);
}

#[tokio::test(start_paused = true)]
async fn releasing_leaves_the_fence_as_upstream_expects_it() {
    let world = World::default();
    let mut election = world.election(true, Pause::default());
    assert_eq!(election.lead(wait(5)).await, Some(()));
    election.release().await;

    let fence = world.lease(FENCE_NAME).unwrap();
    assert_eq!([world.holder(LEADER), world.holder(FENCE_NAME)], ["", ""]);
    assert_eq!(fence.annotations()[PREVIOUS_HOLDER], "azlb");
    assert_eq!(fence.spec.unwrap().lease_duration_seconds, Some(UPSTREAM_SECONDS));
}

#[tokio::test(start_paused = true)]
async fn releasing_spares_another_holder() {
    let world = World::default();
    let mut election = world.election(false, Pause::default());
    election.lead(wait(1)).await;
    world.give(LEADER, "other", 15, 0);
    election.release().await;
    assert_eq!(world.holder(LEADER), "other");
}

#[tokio::test(start_paused = true)]
async fn a_pause_is_known_before_the_work_starts_and_survives_renewals() {
    let (world, pause) = (World::default(), Pause::default());
    let paused = pause.subscribe();
    world.annotate("true");
    let work = async {
        assert!(*paused.borrow());
        for (value, expected) in [("False", false), ("yes please", true)] {
            world.annotate(value);
            wait(10).await;
            assert_eq!(*paused.borrow(), expected, "{value}");
        }
    };
    assert_eq!(world.election(true, pause).lead(work).await, Some(()));
}

#[tokio::test(start_paused = true)]
async fn without_an_election_the_pause_is_followed_and_nothing_is_created() {
    let (world, pause) = (World::default(), Pause::default());
    let (link, paused) = (world.link(), pause.subscribe());
    let work = async {
        wait(5).await;
        assert!(world.lease(LEADER).is_none() && !*paused.borrow());
        world.annotate("true");
        wait(2).await;
        link.fail(Some(LeaseError::Failed("down".to_owned())));
        wait(5).await;
        assert!(*paused.borrow());
    };
    pause.follow(&*link, &leader_lease(), work).await;
}

#[tokio::test(start_paused = true)]
async fn only_a_refusal_lets_the_work_start_with_the_pause_unknown() {
    let (link, pause, name) = (World::default().link(), Pause::default(), leader_lease());
    for (fault, starts) in [(LeaseError::NoReply, false), (LeaseError::Forbidden(String::new()), true)] {
        link.fail(Some(fault));
        assert_eq!(timeout(Duration::from_secs(60), pause.follow(&*link, &name, async {})).await.is_ok(), starts);
    }
}

#[tokio::test(start_paused = true)]
async fn the_lease_tells_of_its_leader_and_of_a_fence_that_upstream_left() {
    let world = World::default();
    world.give(FENCE_NAME, "cloud-controller-manager", UPSTREAM_SECONDS, 0);
    let cloud_config = Some("x".repeat(300_000).into());
    let notice = Notice { flags: vec!["--cluster-name=prod".to_owned()], cloud_config, ..Notice::default() };
    let mut election = world.election(true, Pause::default()).publishing(move || notice.clone());
    tokio::spawn(async move { election.lead(pending::<()>()).await });
    let published = || crate::cluster::Published::of(&world.lease(LEADER).unwrap()).unwrap();
    wait(5).await;
    let Notice { flags, cloud_config, obstacle, .. } = published().notice;
    assert_eq!((flags.len(), cloud_config, published().leader.is_some()), (1, None, true));
    assert!(obstacle.is_some_and(|text| text.contains(" until 2") && text.contains("kubectl -n kube-system")));

    world.leases.lock().unwrap().remove(FENCE_NAME);
    wait(5).await;
    assert_eq!(published().notice.obstacle, None);
    let mut lease = world.lease(LEADER).unwrap();
    lease.spec.as_mut().unwrap().renew_time = Some(MicroTime(Default::default()));
    assert_eq!(crate::cluster::Published::of(&lease).unwrap().leader, None);
    lease.spec.as_mut().unwrap().holder_identity = Some("upstream".to_owned());
    assert_eq!(crate::cluster::Published::of(&lease), None);
}
