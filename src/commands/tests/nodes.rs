use super::assert_says;
use crate::commands::demo::nodes::play;
use crate::commands::page::Page;

#[tokio::test(start_paused = true)]
async fn the_plan_foretells_what_the_controller_does_to_nodes() {
    let mut page = Page::new(false);
    play(&mut page).await.unwrap();
    let said = page.to_string();
    let (plan, rest) = said.split_once("\n2. ").unwrap();
    let (joined, silent) = rest.split_once("\n3. ").unwrap();
    assert_says(plan, &["+ route table routes", "route worker-10____102441024", "worker-1 is initialised", "3 Nodes"]);
    assert_says(
        joined,
        &["After 1 write", "worker-1, worker-10", "worker-10____102441024: 10.244.1.0/24 via 10.0.1.2"],
    );
    assert_says(silent, &["worker-1 is deleted", "is put out of service", "worker-10____"]);
    assert!(!silent.contains("worker-1____") && !silent.contains("worker-10 "), "{said}");
}
