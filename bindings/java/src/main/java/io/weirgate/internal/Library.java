package io.weirgate.internal;

import java.io.IOException;
import java.io.InputStream;
import java.net.URL;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;

/** Loads the native library from the jar. */
final class Library {
    static final boolean IS_WINDOWS = System.getProperty("os.name").startsWith("Windows");

    private static final String PROPERTY = "io.weirgate.library";
    private static final String FILE = System.mapLibraryName("weirgate_java");
    private static final String FOLDER_PREFIX = "weirgate-library";

    private Library() {
    }

    static void load() {
        String given = System.getProperty(PROPERTY);
        if (given != null) {
            System.load(Path.of(given).toAbsolutePath().toString());
            return;
        }
        URL packed = find(Platform.name());
        List<String> failures = new ArrayList<>();
        for (String folder : folders()) {
            try {
                unpackAndLoad(packed, Path.of(folder));
                return;
            } catch (IOException | UnsatisfiedLinkError error) {
                failures.add(error.toString());
            }
        }
        throw new UnsatisfiedLinkError("Weirgate cannot load its native library. Set -Djava.io.tmpdir to a folder that "
                + "programs can run from, or -D" + PROPERTY + " to a copy of " + packed + ". " + failures);
    }

    static URL find(String platform) {
        URL packed = Library.class.getResource("native/" + platform + "/" + FILE);
        if (packed == null) {
            throw new UnsatisfiedLinkError("This Weirgate jar has no native library for " + platform
                    + ". Make a jar on this platform with bindings/java/install.");
        }
        return packed;
    }

    /** In a container, any of these may be missing, read-only, or mounted so that programs cannot run from it. */
    private static List<String> folders() {
        return List.of(System.getProperty("java.io.tmpdir"), "/dev/shm", System.getProperty("user.home"),
                System.getProperty("user.dir"));
    }

    private static void unpackAndLoad(URL packed, Path parent) throws IOException {
        if (IS_WINDOWS) {
            deleteOldCopies(parent);
        }
        // Only this user can enter the folder, so nobody can swap the file before it is loaded.
        Path folder = Files.createTempDirectory(parent, FOLDER_PREFIX).toAbsolutePath();
        Path file = folder.resolve(FILE);
        try (InputStream content = packed.openStream()) {
            Files.copy(content, file);
            System.load(file.toString());
        } finally {
            deleteCopy(folder);
        }
    }

    /** Windows refuses to delete a library that is loaded, so each run leaves its copy for a later one to delete. */
    private static void deleteOldCopies(Path parent) throws IOException {
        // A newer copy may be about to be loaded.
        long cutoff = Instant.now().minus(Duration.ofMinutes(10)).toEpochMilli();
        try (DirectoryStream<Path> folders = Files.newDirectoryStream(parent, FOLDER_PREFIX + "[0-9]*")) {
            for (Path folder : folders) {
                if (folder.toFile().lastModified() < cutoff) {
                    deleteCopy(folder);
                }
            }
        }
    }

    private static void deleteCopy(Path folder) {
        folder.resolve(FILE).toFile().delete();
        folder.toFile().delete();
    }
}
