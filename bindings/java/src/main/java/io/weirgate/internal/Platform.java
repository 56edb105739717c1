package io.weirgate.internal;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;
import java.util.regex.Pattern;

/** Names the native library that fits this process, such as {@code linux-x64} or {@code linux-x64-musl}. */
final class Platform {
    /** musl's file is ld-musl-x86_64.so.1 or libc.so, and glibc's is libc.so.6 or libc-2.17.so. */
    private static final Pattern MUSL = Pattern.compile("/(ld-musl-|libc\\.so\\s)");

    private Platform() {
    }

    static String name() {
        return name(System.getProperty("os.name"), System.getProperty("os.arch"), mappedFiles());
    }

    /** The C library that counts is the one that is loaded, since a machine may have both. */
    static String name(String system, String processor, String mappedFiles) {
        return system.toLowerCase(Locale.ROOT).replaceAll("^mac.*", "darwin").replaceAll("^windows.*", "win32")
                + "-" + processor.replaceAll("amd64|x86_64", "x64").replace("aarch64", "arm64")
                + (MUSL.matcher(mappedFiles).find() ? "-musl" : "");
    }

    /** The files that this process has mapped, on Linux. Without them, its C library is taken to be the usual glibc. */
    private static String mappedFiles() {
        try {
            return Files.readString(Path.of("/proc/self/maps"), StandardCharsets.ISO_8859_1);
        } catch (IOException error) {
            return "";
        }
    }
}
