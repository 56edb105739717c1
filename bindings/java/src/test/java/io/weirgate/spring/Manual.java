package io.weirgate.spring;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import javax.tools.ToolProvider;

/** Reads the code in the manual, today's and release 0.1.0's, and compiles it. */
final class Manual {
    private static final Path ROOT = Path.of("../..").toAbsolutePath().normalize();
    private static final Pattern FENCED =
            Pattern.compile("(?m)^ *```(?:java|properties)\\b(?!.*\\bfragment\\b).*\\n((?s).*?)^ *```$");
    private static final String IMPORTS = """
            import io.weirgate.*;
            import io.weirgate.spring.*;
            import java.nio.file.Path;
            import java.time.Duration;
            import java.util.*;
            import org.springframework.beans.factory.annotation.Autowired;
            import org.springframework.context.annotation.Bean;
            import org.springframework.web.bind.annotation.*;
            """;

    private Manual() {
    }

    /** The text of each block whose fence does not say `fragment`, with the first place that has it. */
    static Map<String, String> blocks(Path scratch) throws IOException, InterruptedException {
        var copy = new ProcessBuilder(ROOT.resolve("scripts/released-files").toString(), scratch.toString()).start();
        assertThat(copy.waitFor()).as(new String(copy.getErrorStream().readAllBytes())).isZero();
        Map<String, String> blocks = new LinkedHashMap<>();
        addBlocks(ROOT, "", blocks);
        addBlocks(scratch, "0.1.0:", blocks);
        return blocks;
    }

    private static void addBlocks(Path root, String prefix, Map<String, String> blocks) throws IOException {
        List<Path> pages;
        try (Stream<Path> docs = Files.list(root.resolve("docs")).filter(file -> file.toString().endsWith(".md"))) {
            pages = Stream.concat(Stream.of(root.resolve("README.md")), docs.sorted()).toList();
        }
        for (Path page : pages) {
            String markdown = Files.readString(page);
            FENCED.matcher(markdown).results().forEach(found -> {
                long line = markdown.substring(0, found.start()).lines().count() + 1;
                blocks.putIfAbsent(found.group(1), prefix + root.relativize(page) + ":" + line);
            });
        }
    }

    /** Compiles the source of a public class that is named Block. */
    static Class<?> compile(Path scratch, String source) throws IOException, ClassNotFoundException {
        Path file = Files.writeString(Files.createTempDirectory(scratch, "").resolve("Block.java"), IMPORTS + source);
        var errors = new ByteArrayOutputStream();
        int status = ToolProvider.getSystemJavaCompiler().run(null, null, errors, "-parameters", "-proc:none",
                "-classpath", System.getProperty("java.class.path"), file.toString());
        assertThat(status).as(errors.toString()).isZero();
        URL[] folder = {file.getParent().toUri().toURL()};
        return new URLClassLoader(folder, Manual.class.getClassLoader()).loadClass("Block");
    }
}
