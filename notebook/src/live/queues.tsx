import type { Job } from "./poll";

const LEVELS = [9, 8, 7, 6, 5, 4, 3, 2, 1, 0];

function percent(share: number): string {
  return `${Math.round(share * 100)}%`;
}

/** A job is listed at its priority, since it passes through the levels below many times a second. */
export function Queues({ jobs }: { jobs: Job[] }) {
  return (
    <section class="card queues" aria-label="Queues">
      <h2>Queues</h2>
      <p class="quiet">
        The jobs that you may see, by priority, with their shares of the CPU time since the last look.
      </p>
      {LEVELS.map((level) => {
        const queued = jobs.filter((job) => Number(job.priority) === level);
        const share = queued.reduce((sum, job) => sum + job.share, 0);
        return (
          <div class="queue" key={level} data-priority={level}>
            <b>{level}</b>
            <meter value={share} aria-label={`CPU share of priority ${level}`} />
            <span class="share">{queued.length > 0 && percent(share)}</span>
            <ul>
              {queued.map((job) => (
                <li
                  key={job.id}
                  title={[job.id, job.user, `${job.completed} of ${job.total} subtasks`]
                    .filter(Boolean)
                    .join("\n")}
                >
                  {job.name} <b>{percent(job.share)}</b>
                  {job.level !== job.priority && <small> now at {job.level}</small>}
                </li>
              ))}
            </ul>
          </div>
        );
      })}
    </section>
  );
}
