//! A source in S3. The client retries, pages through listings, and resumes a download that breaks.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use dorsal_model::S3Source;
use futures::{StreamExt, TryStreamExt, future};
use glob::Pattern;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path as Key;
use object_store::prefix::PrefixStore;
use object_store::{ClientOptions, Error, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::io::{AsyncSeekExt, AsyncWriteExt};

use super::{Found, MATCHING, MAX_FILES, StoreError, changed};

const LONGEST_SILENCE: Duration = Duration::from_secs(30);

/// Where the keys of a source's Secret are. They are read for each load, so they can be rotated.
#[derive(Clone, Debug)]
pub enum Keys {
    /// A file for each.
    Folder(PathBuf),
    Environment,
}

impl Keys {
    fn get(&self, name: &str) -> Option<String> {
        let value = match self {
            Self::Folder(folder) => std::fs::read_to_string(folder.join(name)).ok()?,
            Self::Environment => std::env::var(name).ok()?,
        };
        Some(value.trim().into())
    }

    fn needed(&self, name: &str, secret: &str) -> Result<String, StoreError> {
        self.get(name).ok_or_else(|| {
            StoreError::Unreachable(match self {
                Self::Folder(_) => format!("Secret {secret} is missing, or has no {name}"),
                Self::Environment => format!("set {name} in the environment, in place of Secret {secret}"),
            })
        })
    }
}

pub struct Bucket(PrefixStore<AmazonS3>);

fn unreachable(cause: impl ToString) -> StoreError {
    StoreError::Unreachable(cause.to_string())
}

impl Bucket {
    pub(super) fn new(source: &S3Source, keys: &Keys) -> Result<Self, StoreError> {
        // It fails only if the process has its provider already.
        #[expect(deprecated, reason = "ring is the provider of all of Dorsal's TLS")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = ClientOptions::new()
            .with_allow_http(true)
            .with_timeout_disabled()
            .with_read_timeout(LONGEST_SILENCE);
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(&source.bucket)
            .with_region(source.region.as_deref().unwrap_or("us-east-1"))
            .with_client_options(client)
            .with_retry(RetryConfig {
                max_retries: 6,
                retry_timeout: Duration::MAX,
                ..RetryConfig::default()
            });
        if let Some(endpoint) = &source.endpoint {
            builder = builder.with_endpoint(endpoint);
        }
        // With neither keys nor this, the client would ask the node's metadata service.
        builder = builder.with_skip_signature(source.secret_name.is_none());
        if let Some(secret) = &source.secret_name {
            builder = builder
                .with_access_key_id(keys.needed("AWS_ACCESS_KEY_ID", secret)?)
                .with_secret_access_key(keys.needed("AWS_SECRET_ACCESS_KEY", secret)?);
            builder = keys.get("AWS_SESSION_TOKEN").into_iter().fold(builder, AmazonS3Builder::with_token);
        }
        let prefix = Key::parse(source.prefix.as_deref().unwrap_or_default()).map_err(unreachable)?;
        Ok(Self(PrefixStore::new(builder.build().map_err(unreachable)?, prefix)))
    }

    pub(super) async fn find(&self, pattern: &Pattern) -> Result<Vec<Found>, StoreError> {
        let found = |object: ObjectMeta| Found {
            name: object.location.into(),
            bytes: object.size,
            version: object.e_tag,
        };
        let plain: Vec<_> =
            pattern.as_str().split('/').take_while(|part| !part.contains(['*', '?', '['])).collect();
        let start = key(&plain.join("/"))?;
        if start.as_ref() == pattern.as_str() {
            return match self.0.head(&start).await {
                Ok(object) => Ok(vec![found(object)]),
                Err(Error::NotFound { .. }) => Ok(Vec::new()),
                Err(cause) => Err(unreachable(cause)),
            };
        }
        let listed = self.0.list(Some(&start)).map_ok(found);
        let matching = listed.try_filter(|file| future::ready(pattern.matches_with(&file.name, MATCHING)));
        matching.take(MAX_FILES + 1).try_collect().await.map_err(unreachable)
    }

    /// The copy has no name, so it is gone once it is closed.
    pub(super) async fn download(&self, file: &Found, scratch: &Path) -> Result<File, StoreError> {
        let failed = |error| match error {
            Error::NotFound { .. } | Error::Precondition { .. } => changed(file),
            other => unreachable(other),
        };
        let no_copy = |cause| unreachable(format!("cannot copy {} to the volume: {cause}", file.name));
        let options = GetOptions { if_match: file.version.clone(), ..GetOptions::default() };
        let mut parts = self.0.get_opts(&key(&file.name)?, options).await.map_err(failed)?.into_stream();
        let mut copy = tokio::fs::File::from_std(tempfile::tempfile_in(scratch).map_err(no_copy)?);
        while let Some(part) = parts.try_next().await.map_err(failed)? {
            copy.write_all(&part).await.map_err(no_copy)?;
        }
        copy.flush().await.map_err(no_copy)?;
        // A server may close the connection as if all was well.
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
