package io.weirgate.internal;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Objects;
import java.util.function.BooleanSupplier;
import java.util.jar.Attributes;
import java.util.jar.JarFile;

/** What is known about the program that this JVM runs. A framework adds what it knows, if there is one. */
public final class Program {
    private static volatile String name;
    private static volatile BooleanSupplier inHandler = () -> false;
    /** Maven and Gradle set these in the JVM that runs the tests. Other runners are known by {@link JunitSession}. */
    private static volatile boolean testRun = System.getProperty("surefire.test.class.path") != null
            || System.getProperty("org.gradle.test.worker") != null;

    private Program() {
    }

    /** The name that the framework has given, else the main class, else null. */
    public static String name() {
        return name != null ? name : mainClass();
    }

    public static void setName(String given) {
        name = given;
    }

    /** Whether this thread is running a request's handler. */
    public static boolean isInHandler() {
        return inHandler.getAsBoolean();
    }

    public static void setInHandler(BooleanSupplier test) {
        inHandler = test;
    }

    static boolean isTestRun() {
        return testRun;
    }

    static void markTestRun() {
        testRun = true;
    }

    private static String mainClass() {
        String command = System.getProperty("sun.java.command", "");
        String classPath = System.getProperty("java.class.path", "");
        if (!classPath.isEmpty() && (command + " ").startsWith(classPath + " ") && classPath.matches(".*\\.[jw]ar")) {
            return mainClassOfJar(classPath);
        }
        // A program that is run from its source is known by that file's name.
        String first = command.replaceFirst("^jdk\\.compiler/\\S+ (\\S*[/\\\\])?", "").split(" ")[0];
        return first.isEmpty() ? null : first;
    }

    /** The jar's own name would not do, because it changes with each version. */
    private static String mainClassOfJar(String path) {
        try (JarFile jar = new JarFile(path)) {
            Attributes manifest = jar.getManifest().getMainAttributes();
            return Objects.requireNonNullElse(manifest.getValue("Start-Class"), manifest.getValue("Main-Class"));
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}
