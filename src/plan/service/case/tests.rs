use super::{Answers, CaseState, Step};
use crate::config::PoolKind;
use crate::intent::Goal;
use crate::plan::service::fixture::{Scene, cases};

#[test]
fn a_service_is_done_only_when_every_stage_says_so_and_its_record_is_empty() {
    let mut scene = Scene::new(PoolKind::Nics);
    scene.serve("web", serde_json::json!({}));
    scene.service("web").goal = Goal::Release;
    for (stages, has_left) in
        [([true, true], true), ([true, false], true), ([false, true], true), ([true, true], false)]
    {
        let is_done = scene.ask(|survey| {
            let cases = cases(survey);
            let [first, second] =
                stages.map(|is_rid| Step::new(&cases, (), Vec::new(), CaseState::for_all(&cases), |_, _| is_rid));
            let ((), mut answers) = Answers::start(first);
            answers.take(second);
            answers.states[0].left.extend(cases[0].record.ids().skip(usize::from(!has_left)).cloned());
            answers.states[0].is_done(&cases[0])
        });
        assert_eq!(is_done, stages == [true, true] && has_left, "{stages:?} {has_left}");
    }
}
