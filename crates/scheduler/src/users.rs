//! Equal shares for the users of one priority.
//!
//! The queues still decide which priority gets each slice. This module then passes the slice to the user of that
//! priority who has had the least CPU, however many jobs each user runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use crate::key::JobKey;

/// A user who returns after a rest is at most this far behind the others, so that resting saves up no long burst.
const MOST_CREDIT: Duration = Duration::from_millis(50);

/// One user at one priority.
pub(crate) type Account = (u8, Arc<str>);

/// A job that could take a thread now. A user's jobs go in the order of their last slices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub account: Account,
    pub last_slice: u64,
    pub job: JobKey,
}

#[derive(Debug, Default)]
struct Usage {
    cpu: Duration,
    ready: BTreeSet<(u64, JobKey)>,
    jobs: usize,
}

#[derive(Debug, Default)]
pub(crate) struct Users {
    accounts: BTreeMap<Account, Usage>,
    /// For each priority, the CPU time of the user who was last chosen.
    pace: BTreeMap<u8, Duration>,
}

impl Users {
    pub fn add_job(&mut self, account: Account) {
        let cpu = self.pace.get(&account.0).copied().unwrap_or_default();
        self.accounts.entry(account).or_insert(Usage { cpu, ..Usage::default() }).jobs += 1;
    }

    /// The job must have no entry.
    pub fn remove_job(&mut self, account: &Account) {
        if self.accounts.get_mut(account).is_some_and(|usage| {
            usage.jobs -= 1;
            usage.jobs == 0
        }) {
            self.accounts.remove(account);
        }
    }

    pub fn replace(&mut self, old: Option<Entry>, new: Option<Entry>) {
        if let Some((entry, usage)) = old.and_then(|old| self.usage_of(old)) {
            usage.ready.remove(&entry);
        }
        let pace = new.as_ref().and_then(|new| self.pace.get(&new.account.0)).copied().unwrap_or_default();
        if let Some((entry, usage)) = new.and_then(|new| self.usage_of(new)) {
            usage.ready.insert(entry);
            usage.cpu = usage.cpu.max(pace.saturating_sub(MOST_CREDIT));
        }
    }

    fn usage_of(&mut self, entry: Entry) -> Option<((u64, JobKey), &mut Usage)> {
        Some(((entry.last_slice, entry.job), self.accounts.get_mut(&entry.account)?))
    }

    pub fn charge(&mut self, account: &Account, cpu: Duration) {
        self.accounts.get_mut(account).into_iter().for_each(|usage| usage.cpu += cpu);
    }

    /// Who gets the slice that was awarded to `due`. If `is_personal`, `due` keeps it whenever its own user is next.
    pub fn redirect(&mut self, due: &Entry, is_personal: bool) -> JobKey {
        let priority = due.account.0;
        let peers =
            self.accounts.range((priority, Arc::from(""))..).take_while(|((at, _), _)| *at == priority);
        let candidates =
            peers.filter_map(|(account, usage)| Some((usage.cpu, usage.ready.first()?, account)));
        let Some((cpu, &(_, job), account)) = candidates.min() else { return due.job };
        let pace = self.pace.entry(priority).or_default();
        *pace = cpu.max(*pace);
        if is_personal && *account == due.account { due.job } else { job }
    }
}
