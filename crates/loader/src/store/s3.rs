//! A source in S3. The client retries, pages through listings, and resumes a download that breaks.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use dorsal_model::S3Source;
use futures::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path as Key;
use object_store::prefix::PrefixStore;
use object_store::{
    Certificate, ClientOptions, Error, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig,
};
use tokio::io::{AsyncSeekExt, AsyncWriteExt};

use super::listing::{OddKeys, element};
use super::{DELTA_LOG, Found, Keys, MAX_FILES, Selector, StoreError, changed, delta, delta_table};
use crate::error::quoted;

const LONGEST_SILENCE: Duration = Duration::from_secs(30);
/// A retry reuses the first try's signature, and temporary credentials may have only five minutes left.
const LONGEST_RETRYING: Duration = Duration::from_secs(3 * 60);

pub struct Bucket {
    pub(super) store: Arc<PrefixStore<AmazonS3>>,
    name: String,
    prefix: Key,
    odd_keys: OddKeys,
}

fn unreachable(cause: impl ToString) -> StoreError {
    StoreError::Unreachable(cause.to_string())
}

impl Bucket {
    pub(super) fn new(source: &S3Source, keys: &Keys) -> Result<Self, StoreError> {
        // This fails only if the process already has a crypto provider.
        #[expect(deprecated, reason = "ring is the provider of all of Dorsal's TLS")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = ClientOptions::new()
            .with_allow_http(true)
            .with_timeout_disabled()
            .with_read_timeout(LONGEST_SILENCE);
        let authorities =
            Certificate::from_pem_bundle(source.ca_bundle.as_deref().unwrap_or_default().as_bytes());
        let authorities =
            authorities.map_err(|cause| unreachable(format!("caBundle cannot be read: {cause}")))?;
        let client = authorities.into_iter().fold(client, ClientOptions::with_root_certificate);
        let odd_keys = OddKeys::default();
        let mut builder = AmazonS3Builder::new()
            .with_http_connector(odd_keys.clone())
            .with_bucket_name(&source.bucket)
            .with_region(source.region.as_deref().unwrap_or("us-east-1"))
            .with_client_options(client)
            .with_retry(RetryConfig {
                max_retries: 6,
                retry_timeout: LONGEST_RETRYING,
                ..RetryConfig::default()
            });
        if let Some(endpoint) = &source.endpoint {
            builder = builder.with_endpoint(endpoint);
        }
        let prefix = Key::parse(source.prefix.as_deref().unwrap_or_default()).map_err(unreachable)?;
        let store =
            PrefixStore::new(keys.sign(builder, source)?.build().map_err(unreachable)?, prefix.clone());
        Ok(Self { store: store.into(), name: source.bucket.clone(), prefix, odd_keys })
    }

    /// The client's own message tells of its retries, and quotes the server's whole XML.
    pub(super) fn failure(&self, action: &str, error: &Error) -> StoreError {
        let causes = std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source());
        let root = causes.last().map(ToString::to_string).unwrap_or_default();
        let status = root.split('<').next().unwrap_or_default().trim_end_matches([':', ' ']);
        let status = status.replace("Server returned non-2xx status code:", "the server answered");
        unreachable(match (element(&root, "Code"), element(&root, "Message")) {
            (Some(code), _) if code == "NoSuchBucket" => {
                format!(
                    "bucket {} does not exist; check its bucket, region and endpoint in the pool",
                    self.name
                )
            }
            (_, Some(message)) => format!("cannot {action} bucket {}: {status}: {message}", self.name),
            (_, None) => format!("cannot {action} bucket {}: {status}", self.name),
        })
    }

    pub(super) async fn find(&self, selector: &Selector) -> Result<Vec<Found>, StoreError> {
        let found = |object: ObjectMeta| Found {
            name: object.location.into(),
            bytes: object.size,
            version: object.e_tag,
        };
        let (start, is_whole) = selector.fixed_start();
        if is_whole && start.is_empty() {
            return Ok(Vec::new());
        }
        if is_whole {
            return match self.store.head(&key(&start)?).await {
                Ok(object) => Ok(vec![found(object)]),
                // The missing thing may be the bucket. The path is tried as a folder next, and that listing reports a
                // missing bucket.
                Err(Error::NotFound { .. }) => Ok(Vec::new()),
                Err(cause) => Err(self.failure(&format!("read {start} in"), &cause)),
            };
        }
        let (mut files, mut tables) = (Vec::<Found>::new(), BTreeSet::<PathBuf>::new());
        let mut listed = self.store.list(Some(&key(&start)?));
        while files.len() <= MAX_FILES
            && let Some(object) = listed.try_next().await.map_err(|cause| self.failure("list", &cause))?
        {
            let file = found(object);
            tables.extend(delta::table_of_log(Path::new(&file.name)).map(Path::to_owned));
            files.extend(selector.matches(&file.name).then_some(file));
        }
        if !files.is_empty() {
            tables.extend(self.delta_table_above(&start).await?);
        }
        for folder in files.iter().filter_map(|file| Path::new(&file.name).parent()) {
            if let Some(table) = delta::table_around(folder, |above| tables.contains(above)) {
                return Err(delta_table(&table.to_string_lossy()));
            }
        }
        let is_wanted =
            |key: &String| key.strip_prefix(self.prefix.as_ref()).is_some_and(|name| selector.matches(name));
        match self.odd_keys.take().into_iter().find(is_wanted) {
            Some(key) => Err(StoreError::Invalid(format!(
                "the key {} has //, a part that is only dots or a control character, so it cannot be read; rename it",
                quoted(&key)
            ))),
            None => Ok(files),
        }
    }

    /// Looks for a Delta table that contains `start`, since a listing of `start` does not show that table's log. The
    /// credentials may be limited to `start`, so a refused listing is not an error.
    async fn delta_table_above(&self, start: &str) -> Result<Option<PathBuf>, StoreError> {
        for folder in Path::new(start).ancestors().skip(1) {
            let log = key(&folder.join(DELTA_LOG).to_string_lossy())?;
            match self.store.list(Some(&log)).try_next().await {
                Ok(Some(_)) => return Ok(Some(folder.to_owned())),
                Ok(None) => {}
                // The library gives a failed listing no error kind, so match on the text.
                Err(cause) if cause.to_string().contains("403 Forbidden") => break,
                Err(cause) => return Err(self.failure("list", &cause)),
            }
        }
        Ok(None)
    }

    /// The copy has no name, so it is gone once it is closed.
    pub(super) async fn download(&self, file: &Found, scratch: &Path) -> Result<File, StoreError> {
        let failed = |error| match error {
            Error::NotFound { .. } | Error::Precondition { .. } => changed(file),
            other => self.failure(&format!("download {} from", file.name), &other),
        };
        let no_copy = |cause| unreachable(format!("cannot copy {} to the volume: {cause}", file.name));
        let options = GetOptions { if_match: file.version.clone(), ..GetOptions::default() };
        let mut parts = self.store.get_opts(&key(&file.name)?, options).await.map_err(failed)?.into_stream();
        let mut copy = tokio::fs::File::from_std(tempfile::tempfile_in(scratch).map_err(no_copy)?);
        while let Some(part) = parts.try_next().await.map_err(failed)? {
            copy.write_all(&part).await.map_err(no_copy)?;
        }
        copy.flush().await.map_err(no_copy)?;
        // Check the length, because a server may close the connection early without an error.
        if copy.stream_position().await.map_err(no_copy)? != file.bytes {
            return Err(unreachable(format!("the download of {} ended early", file.name)));
        }
        copy.rewind().await.map_err(no_copy)?;
        Ok(copy.into_std().await)
    }
}

fn key(path: &str) -> Result<Key, StoreError> {
    Key::parse(path).map_err(|cause| StoreError::Invalid(cause.to_string()))
}
