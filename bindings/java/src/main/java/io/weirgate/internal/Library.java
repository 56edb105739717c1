package io.weirgate.internal;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;

/** Loads the native library from the jar. */
final class Library {
    private static final String PROPERTY = "io.weirgate.library";
    private static final String FILE = System.mapLibraryName("weirgate_java");

    private Library() {
    }

    static void load() {
        String given = System.getProperty(PROPERTY);
        try {
            if (given == null) {
                unpackAndLoad();
            } else {
                System.load(Path.of(given).toAbsolutePath().toString());
            }
        } catch (IOException | UnsatisfiedLinkError error) {
            throw new UnsatisfiedLinkError("Weirgate cannot load its native library: " + error + ". It needs a folder "
                    + "in -Djava.io.tmpdir that programs can run from, or -D" + PROPERTY + " set to a copy of " + FILE);
        }
    }

    private static void unpackAndLoad() throws IOException {
        try (InputStream packed = Library.class.getResourceAsStream("native/" + platform() + "/" + FILE)) {
            if (packed == null) {
                throw new IOException("this jar has none for " + platform());
            }
            // Only this user can enter the folder, so nobody can swap the file before it is loaded.
            Path folder = Files.createTempDirectory("weirgate").toAbsolutePath();
            Path file = folder.resolve(FILE);
            try {
                Files.copy(packed, file);
                System.load(file.toString());
            } finally {
                // Windows refuses to delete a library that is loaded.
                file.toFile().delete();
                folder.toFile().delete();
            }
        }
    }

    private static String platform() {
        String system = System.getProperty("os.name").toLowerCase(Locale.ROOT);
        String processor = System.getProperty("os.arch").replaceAll("amd64|x86_64", "x64").replace("aarch64", "arm64");
        return system.replaceAll("^mac.*", "darwin").replaceAll("^windows.*", "win32") + "-" + processor;
    }
}
