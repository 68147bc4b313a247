//! Manifests are read and refused as kubectl and the API server would.

use dorsal_crds::manifest::{Error, Manifest, parse};
use dorsal_crds::{Job, definition};
use kube::core::cel::Validator;
use serde_json::json;

const JOB: &str =
    "apiVersion: dorsal.dev/v1alpha1\nkind: Job\nmetadata:\n  name: a\nspec:\n  sql: |\n    SELECT\n    1\n";

fn cases(corpus: &str) -> Vec<&str> {
    let cases: Vec<_> = corpus.split("\n---\n").skip(1).collect();
    assert!(!cases.is_empty());
    cases
}

fn jobs(text: &str) -> Vec<Job> {
    let job = |manifest| match manifest {
        Manifest::Job(job) => job,
        other => panic!("{other:?} is not a Job"),
    };
    parse(text).unwrap().into_iter().map(job).collect()
}

#[test]
fn a_wrong_manifest_is_refused_by_its_field() {
    let corpora = [include_str!("manifests/refused.yaml"), include_str!("manifests/stalled.yaml")];
    for case in corpora.into_iter().flat_map(cases) {
        let field = case.lines().next().unwrap().strip_prefix("# field: ").unwrap();
        match parse(case) {
            Err(Error::Invalid { faults, .. }) => {
                assert!(faults.iter().any(|fault| fault.field.starts_with(field)), "{case}\n{faults:?}");
            }
            other => panic!("{case}\n{other:?}"),
        }
    }
}

#[test]
fn a_right_manifest_is_accepted_and_reads_back_as_it_is_written() {
    for case in cases(include_str!("manifests/accepted.yaml")) {
        let read = |text: &str| parse(text).unwrap_or_else(|error| panic!("{text}\n{error}"));
        let [manifest] = &read(case)[..] else { panic!("{case}") };
        assert_eq!(read(&json!(manifest).to_string()), std::slice::from_ref(manifest));
    }
}

#[test]
fn an_error_names_the_document() {
    let error = parse(&format!("{JOB}---\n{JOB}  priority: 10\n")).unwrap_err();
    assert_eq!(error.to_string(), "document 2 (Job a): spec.priority: 10 is greater than the maximum of 9");
}

#[test]
fn other_resources_are_not_taken_for_ours() {
    let error = |text: &str| parse(text).unwrap_err().to_string();
    assert!(error(&JOB.replace("dorsal.dev/v1alpha1", "batch/v1")).contains("apiVersion"));
    assert!(error(&JOB.replace("Job", "job")).contains("kind"));
    assert!(error("SELECT 1").contains("apiVersion"));
    assert!(matches!(parse("# nothing\n---\n"), Err(Error::Empty)));
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = jobs(JOB);
    let json = serde_json::to_string_pretty(&clean[0]).unwrap();
    for text in [
        format!("\u{feff}{JOB}"),
        JOB.replace('\n', "\r\n"),
        format!("---\n# first\n---\n{JOB}---\n\n---\n"),
        format!("apiVersion: v1\nkind: Namespace\nmetadata: {{name: n1}}\n---\n{JOB}"),
        format!("{JOB}  after:\n  priority: null\nstatus: {{phase: Succeeded}}\n"),
        format!(r#"{{"apiVersion": "v1", "kind": "List", "items": [{json}]}}"#),
        json.replace("  ", "\t"),
    ] {
        assert_eq!(jobs(&text), clean, "{text}");
    }
}

#[test]
fn anchors_and_merge_keys_are_resolved() {
    let text = "
        kind: List
        apiVersion: v1
        items:
          - &first {apiVersion: dorsal.dev/v1alpha1, kind: Job, metadata: {name: a}, spec: &spec {sql: x, priority: 1}}
          - {<<: *first, metadata: {name: b}, spec: {<<: *spec, priority: 7}}";
    let second = jobs(text).remove(1);
    assert_eq!(
        (second.metadata.name.unwrap().as_str(), &*second.spec.sql.unwrap(), second.spec.priority),
        ("b", "x", 7)
    );
}

#[test]
fn plain_scalars_mean_what_they_mean_to_kubectl() {
    let text = format!(
        "{JOB}  parameters: {{a: no, b: 'no', c: 010, d: 1_000, e: 2024-03-01, f: 09:30, g: 1e3, h: ~, i: 089, j: 2.0, k: 0x1F}}"
    );
    let expected = json!({"a": false, "b": "no", "c": 8, "d": 1000, "e": "2024-03-01", "f": "09:30", "g": 1000, "i": 89, "j": 2, "k": 31});
    assert_eq!(json!(jobs(&text)[0].spec.parameters), expected);
}

#[test]
fn a_job_may_change_only_its_share_and_ttl_or_be_cancelled() {
    let definition = &definition::all()[2];
    let schema = &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    let before = json!(jobs(JOB)[0]);
    let allows = |field: &str, value| {
        let mut after = before.clone();
        after["spec"][field] = value;
        let faults = Validator::new().validate(schema, &after, Some(&before)).err().into_iter().flatten();
        faults.into_iter().all(|fault| fault.field_path != format!("spec.{field}"))
    };
    assert!(allows("priority", json!(9)) && allows("parallelism", json!(9)) && allows("cancel", json!(true)));
    assert!(!allows("sql", json!("x")) && !allows("after", json!(["b"])) && !allows("pool", json!("b")));
    assert!(allows("ttlSecondsAfterFinished", json!(9)));

    let deadlines =
        ["null", "5", "6"].map(|value| json!(jobs(&format!("{JOB}  activeDeadlineSeconds: {value}\n"))[0]));
    for (old, new) in deadlines.iter().flat_map(|old| deadlines.iter().map(move |new| (old, new))) {
        let faults = Validator::new().validate(schema, new, Some(old)).err().into_iter().flatten();
        let is_refused = faults.into_iter().any(|fault| fault.field_path == "spec.activeDeadlineSeconds");
        assert_eq!(is_refused, old != new, "{old} to {new}");
    }
}
