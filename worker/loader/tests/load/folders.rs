//! Finding a source's files.

use std::os::unix::fs::symlink;

use dorsal_loader::Store;

#[tokio::test]
async fn paths_match_each_file_once_and_nothing_outside_the_source() {
    let home = tempfile::tempdir().unwrap();
    let root = home.path().join("in[box]");
    for name in ["b.csv", "2024/a.csv", "2024/03/c.csv", "..data/mapped.csv", "../secret.csv"] {
        std::fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
        std::fs::write(root.join(name), "a").unwrap();
    }
    // As the kubelet mounts a ConfigMap.
    symlink("..data/mapped.csv", root.join("mapped.csv")).unwrap();
    symlink("../secret.csv", root.join("link.txt")).unwrap();
    let store = Store::Folder(root.clone()).open().unwrap();
    let find = async |paths: &[&str]| match store
        .find(&paths.iter().map(|path| path.to_string()).collect::<Vec<_>>())
        .await
    {
        Ok(files) => files.into_iter().map(|file| file.name).collect::<Vec<_>>().join(" "),
        Err(error) => error.to_string(),
    };

    assert_eq!(find(&["*.csv"]).await, "b.csv mapped.csv");
    assert_eq!(find(&["./b.csv", "**/*.csv"]).await, "b.csv 2024/03/c.csv 2024/a.csv mapped.csv");
    assert_eq!(find(&["b.csv", "2025/*"]).await, "no file of the source matches \"2025/*\"");
    assert_eq!(find(&["2024"]).await, "no file of the source matches \"2024\"");
    for outside in ["../secret.csv", "/b.csv", "link.txt", ".*/secret.csv"] {
        assert!(find(&[outside]).await.contains(" the source"), "{outside}");
    }

    let listed = store.find(&["b.csv".into()]).await.unwrap();
    std::fs::write(root.join("b.csv"), "a\n1").unwrap();
    assert!(store.fetch(&listed[0], home.path()).await.unwrap_err().to_string().contains("has changed"));
}
