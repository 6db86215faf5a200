add_modules_sources(OPTYPE scale ACLNNTYPE aclnn_exclude)
