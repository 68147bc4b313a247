//! The outcomes of finished Jobs, looked up by id or by name.

use std::sync::Arc;

use dorsal_model::{Checksum, JobId};
use jiff::{SignedDuration, Timestamp};

use super::Catalog;
use crate::{Ended, Ending, FileId, Outcome, StoredStream};

/// How long the catalog remembers a deleted Job. During that time, a stalled coordinator that missed the deletion
/// cannot commit the Job.
const DELETION_REMEMBERED: SignedDuration = SignedDuration::from_hours(7 * 24);

impl Catalog {
    pub fn outcome(&self, job: &JobId) -> Option<&Arc<Outcome>> {
        self.ended.get(job).map(|ended| &ended.outcome)
    }

    /// When the Job ended, by its coordinator's clock.
    pub fn end_time(&self, job: &JobId) -> Option<Timestamp> {
        self.ended.get(job).map(|ended| ended.time)
    }

    pub fn ended(&self) -> impl Iterator<Item = (&JobId, &Ended)> {
        self.ended.iter()
    }

    /// The last Job of this name and fingerprint that took effect and has not been deleted.
    pub fn earlier_job(&self, name: &str, fingerprint: Checksum) -> Option<(&JobId, &Ended)> {
        self.earlier_jobs(name, fingerprint).max_by_key(|(_, ended)| ended.sequence)
    }

    fn earlier_jobs(&self, name: &str, fingerprint: Checksum) -> impl Iterator<Item = (&JobId, &Ended)> {
        let from = self.in_effect.range((name.to_owned(), JobId(String::new()))..);
        let named = from.take_while(move |(own, _)| own == name).map(|(_, id)| (id, &self.ended[id]));
        named.filter(move |(id, ended)| ended.may_have_done(id, fingerprint))
    }

    /// Records the Job's outcome. Returns the files that the Job no longer needs.
    pub(super) fn end(&mut self, job: JobId, outcome: Arc<Outcome>, time: Timestamp) -> Vec<FileId> {
        let earlier = self.outcome(&job).into_iter().flat_map(|earlier| earlier.ending.files());
        let mut freed: Vec<_> = earlier.map(|file| file.id).collect();
        let stream = self.stream(&outcome.name).filter(|stream| stream.job == job).cloned();
        if let Some(stream) = &stream {
            self.remember_position(&outcome.name, stream);
            self.streams.remove_mut(&outcome.name);
        }
        freed.extend(stream.iter().flat_map(StoredStream::segments).map(|segment| segment.file.id));
        let mut had_started = stream.is_some();
        if let (Some(adopted), Some(fingerprint)) = (&outcome.adopted, outcome.fingerprint) {
            had_started |= self.ended.get(adopted).is_some_and(|ended| ended.had_started);
            // The new Job replaces every earlier Job of this name and fingerprint. Otherwise, after the new Job is
            // deleted, a later Job could adopt one of the earlier ones.
            let all: Vec<_> =
                self.earlier_jobs(&outcome.name, fingerprint).map(|(id, _)| id.clone()).collect();
            for id in all {
                freed.extend(self.end(
                    id,
                    Arc::new(Outcome::new(outcome.name.clone(), Ending::Deleted)),
                    time,
                ));
            }
            freed.retain(|id| outcome.ending.files().iter().all(|kept| kept.id != *id));
        }
        self.note_end(job, Ended { sequence: self.head.sequence, time, outcome, had_started });
        freed
    }

    pub(super) fn note_end(&mut self, job: JobId, ended: Ended) {
        let key = (ended.outcome.name.clone(), job.clone());
        match ended.took_effect() {
            true => self.in_effect.insert_mut(key),
            false => _ = self.in_effect.remove_mut(&key),
        }
        self.ended.insert_mut(job, ended);
    }

    pub(super) fn forget_deletions(&mut self, now: Timestamp) {
        for (job, ended) in &self.ended.clone() {
            if ended.outcome.ending == Ending::Deleted && now.duration_since(ended.time) > DELETION_REMEMBERED
            {
                self.ended.remove_mut(job);
                self.in_effect.remove_mut(&(ended.outcome.name.clone(), job.clone()));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use dorsal_model::JobResult;

    use super::*;

    fn succeeded(work: Option<&str>) -> Outcome {
        let result = JobResult { rows: 0, preview: String::new() };
        let ending =
            Ending::Succeeded { result, subtasks: Default::default(), load: None, files: Vec::new() };
        Outcome {
            fingerprint: work.map(|work| Checksum::of(work.as_bytes())),
            ..Outcome::new("fill".into(), ending)
        }
    }

    fn end(catalog: &mut Catalog, id: &str, outcome: Outcome) {
        catalog.head.sequence += 1;
        catalog.end(JobId(id.into()), Arc::new(outcome), Timestamp::UNIX_EPOCH);
    }

    fn found(catalog: &Catalog, name: &str, work: &str) -> Option<String> {
        let reopened = Catalog::open(&catalog.seal(), "it").unwrap();
        reopened.earlier_job(name, Checksum::of(work.as_bytes())).map(|(id, _)| id.0.clone())
    }

    #[test]
    fn a_job_is_found_by_its_name_and_work_unless_it_failed() {
        let mut catalog = Catalog::default();
        end(&mut catalog, "first", succeeded(Some("a")));
        end(
            &mut catalog,
            "second",
            Outcome { ending: Ending::aborted("SqlError", ""), ..succeeded(Some("b")) },
        );
        assert_eq!(found(&catalog, "fill", "a").unwrap(), "first");
        assert_eq!([found(&catalog, "fill", "b"), found(&catalog, "fil", "a")], [None, None]);
    }

    #[test]
    fn format_1_matches_by_name_unless_the_id_tells_the_work() {
        let (mut catalog, embedded) = (Catalog::default(), format!("{}-0123", Checksum::of(b"a")));
        end(&mut catalog, &embedded, succeeded(None));
        assert_eq!([found(&catalog, "fill", "a"), found(&catalog, "fill", "b")], [Some(embedded), None]);
        end(&mut catalog, "8d0e5a2c-uid", succeeded(None));
        assert_eq!(found(&catalog, "fill", "b").unwrap(), "8d0e5a2c-uid");
    }

    #[test]
    fn deleting_the_job_that_adopted_a_commit_leaves_none_to_find() {
        let mut catalog = Catalog::default();
        end(&mut catalog, "oldest", succeeded(None));
        end(&mut catalog, "old", succeeded(None));
        end(&mut catalog, "new", Outcome { adopted: Some(JobId("old".into())), ..succeeded(Some("a")) });
        assert_eq!(found(&catalog, "fill", "a").unwrap(), "new");
        end(&mut catalog, "new", Outcome::new("fill".into(), Ending::Deleted));
        assert_eq!(found(&catalog, "fill", "a"), None);
    }
}
