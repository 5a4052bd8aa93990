exports_files(["pinned.BUILD"])
